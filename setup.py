"""setup.cfg describes the package. This adds what it cannot, and slim/setup.py uses the same functions."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
_CONFIG = ConfigParser()
_CONFIG.read(ROOT / "setup.cfg", encoding="utf-8")


def requirements(*lists: str) -> list[str]:
    """The entries of these lists in setup.cfg's [requirements]."""
    return [line for name in lists for line in _CONFIG["requirements"][name].strip().splitlines()]


def packages() -> list[str]:
    """`packages = find:` would name each package after its folder, and three are installed under other names."""
    folders = (line.split(" = ") for line in _CONFIG["options"]["package_dir"].strip().splitlines())
    return [
        package
        for name, folder in folders
        for package in (name, *(f"{name}.{inner}" for inner in find_packages(ROOT / folder)))
    ]


class BuildWithPth(build_py):
    """Puts a file at the top of site-packages."""

    def run(self) -> None:
        super().run()
        # An editable wheel ignores `build_lib`, and is put together in `install_lib`.
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("compat/nat_ctc_compat.pth", top)


if __name__ == "__main__":
    setup(
        packages=packages(),
        install_requires=requirements(*_CONFIG["requirements"]),
        cmdclass={"build_py": BuildWithPth},
    )
