"""Compiles and runs small CUDA programs with $TENSORF_BUILD/tensorf-nvcc."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
NVCC = Path(os.environ.get("TENSORF_BUILD", HERE.parents[1] / "build")).resolve() / "tensorf-nvcc"
needs_full = unittest.skipUnless("TENSORF_FULL" in os.environ, "slow: set TENSORF_FULL=1")


class Case(unittest.TestCase):
    """A program is compiled once for the class, so one with several cases takes an argument."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)

    @classmethod
    def nvcc(cls, *words):
        return subprocess.run([NVCC, *words], cwd=cls.folder, capture_output=True, text=True)

    @classmethod
    def build(cls, name, *options):
        program = cls.folder / Path(name).stem
        if not program.exists():
            built = cls.nvcc(HERE / name, "-o", program, *options)
            assert built.returncode == 0, built.stderr
        return program

    def run_program(self, name, *arguments, **variables):
        return subprocess.run(
            [self.build(name), *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
