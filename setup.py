"""setup.cfg describes the package. This adds the one thing that it cannot: a file at the top of site-packages."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithPth(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel ignores `build_lib`, and is put together in `install_lib`.
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("compat/nat_ctc_compat.pth", top)


setup(cmdclass={"build_py": BuildWithPth})
