"""Runs a folder of tests. More arguments pick some: `python3 tests/run.py export softmax`.

They use $TENSORF_BUILD/tensorf, by default build/tensorf.
"""

import importlib.util
import os
import sys
import unittest
from pathlib import Path

for threads in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":  # the networks are tiny
    os.environ.setdefault(threads, "1")

if sys.argv[1] != "nvcc" and importlib.util.find_spec("numpy") is None:
    print("skipped: all, for they need the Python package numpy\n0 passed, 0 failed, 1 skipped")
    sys.exit()

loader = unittest.TestLoader()
loader.testNamePatterns = [f"*{word}*" for word in sys.argv[2:]] or None
tests = loader.discover(str(Path(__file__).parent / sys.argv[1]), "*_test.py")
result = unittest.TextTestRunner(sys.stdout, verbosity=0).run(tests)

for reason in sorted({reason for _, reason in result.skipped}):
    print(f"skipped: {reason}")
# A test counts once, however many of its cases fail.
failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
skipped = len(result.skipped)
print(f"{result.testsRun - len(failed) - skipped} passed, {len(failed)} failed, {skipped} skipped")
sys.exit(not result.wasSuccessful())
