"""What the exporter's tests share. Expected values come from a framework or from NumPy."""

import contextlib
import importlib.util
import io
import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def needs(*packages):
    """Skips the file that calls this."""
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise unittest.SkipTest(f"needs the Python package {' and '.join(missing)}")


ROOT = Path(__file__).resolve().parents[2]
TENSORF = Path(os.environ.get("TENSORF_BUILD", ROOT / "build")).resolve() / "tensorf"
sys.path.insert(0, str(ROOT / "models"))

import export  # noqa: E402
import numpy as np  # noqa: E402


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "out.safetensors"
        self.random = np.random.default_rng(1)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def command(self, *arguments):
        """export.py's exit status and messages, from this process to save the imports."""
        messages = io.StringIO()
        with contextlib.redirect_stderr(messages), contextlib.redirect_stdout(io.StringIO()):
            try:
                status = export._main([str(word) for word in arguments])
            except SystemExit as stop:
                status = stop.code
        return status, messages.getvalue()

    def export_file(self, path, *options):
        status, messages = self.command(path, "-o", self.out, *options)
        self.assertEqual(status, 0, messages)
        return messages

    def assert_file_refused(self, path, cause, *options, status=1):
        self.out.unlink(missing_ok=True)
        found, messages = self.command(path, "-o", self.out, *options)
        self.assertRegex(messages, cause)
        self.assertEqual(found, status, messages)
        self.assertFalse(self.out.exists())

    def error_of_run(self, inputs, expected):
        """How far `tensorf run` is from the expected outputs, as a share of the largest."""
        x, y = self.folder / "x.npy", self.folder / "y.npy"
        np.save(x, np.asarray(inputs, np.float32).reshape(len(inputs), -1))
        words = [TENSORF, "run", self.out, x, "-o", y, "--device", "cpu"]
        run = subprocess.run(words, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)
        found, expected = np.load(y), np.asarray(expected).reshape(len(inputs), -1)
        self.assertEqual(found.shape, expected.shape)
        return abs(found - expected).max() / abs(expected).max()

    def assert_gives(self, inputs, expected):
        self.assertLess(self.error_of_run(inputs, expected), 1e-5)

    def _contents(self):
        data = self.out.read_bytes()
        end = 8 + struct.unpack_from("<Q", data)[0]
        return json.loads(data[8:end]), data[end:]

    def metadata(self, key):
        return self._contents()[0]["__metadata__"][f"tensorf.{key}"]

    def tensor(self, name):
        header, values = self._contents()
        begin, end = header[name]["data_offsets"]
        return np.frombuffer(values[begin:end], "<f4").reshape(header[name]["shape"]).copy()

    def layers(self):
        """In short: "linear+relu layer_norm linear"."""
        entries = json.loads(self.metadata("layers"))
        return " ".join(f"{e['type']}+{e['activation']}".removesuffix("+none") for e in entries)
