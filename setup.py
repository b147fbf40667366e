"""Builds Tilebook with CMake, and installs it inside the Python package.

TILEBOOK_BUILD_DIR names a finished CMake build to take instead.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py


def build(folder: str) -> None:
    configure = ["cmake", "-S", str(Path(__file__).resolve().parent), "-B", folder]
    configure += ["-DTILEBOOK_TESTS=OFF"]
    if subprocess.run(configure, check=False).returncode != 0:
        print("Leaving out the tuner; scripts/setup installs what it needs.", file=sys.stderr)
        subprocess.run([*configure, "-DTILEBOOK_PARTS=launch"], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0)))], check=True)


class BuildWithCMake(build_py):
    def run(self) -> None:
        super().run()
        package = Path(__file__).parent / "python" if self.editable_mode else Path(self.build_lib)
        prefix = (package / "tilebook" / "_prefix").resolve()
        with tempfile.TemporaryDirectory() as scratch:
            finished = os.environ.get("TILEBOOK_BUILD_DIR")
            if not finished:
                build(scratch)
            subprocess.run(
                ["cmake", "--install", finished or scratch, "--prefix", prefix, "--strip"], check=True
            )


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True  # the wheel then names its platform


with tempfile.TemporaryDirectory() as staging:  # `build` is CMake's
    setup(
        cmdclass={"build_py": BuildWithCMake},
        distclass=NativeDistribution,
        options={"build": {"build_base": staging}},
    )
