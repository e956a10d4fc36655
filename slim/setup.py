"""nat-ctc-slim: the source and the settings of the folder above, with only the dependencies for translating."""

from pathlib import Path
from runpy import run_path

from setuptools import setup
from setuptools.config.setupcfg import read_configuration

complete = run_path(str(Path(__file__).resolve().parents[1] / "setup.py"))
config, requirements = read_configuration(complete["ROOT"] / "setup.cfg"), complete["requirements"]
own = {
    "name": "nat-ctc-slim",
    "description": "Non-autoregressive machine translation with CTC: only what translating needs",
    "packages": complete["packages"](),
    "package_dir": {name: f"../{folder}" for name, folder in config["options"]["package_dir"].items()},
    "install_requires": requirements("translating"),
    "extras_require": {"search": requirements("kernels", "graphs"), "loss": requirements("kernels", "tensors")},
}
setup(**config["metadata"] | config["options"] | own)
