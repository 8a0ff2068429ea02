"""The command's options, exit statuses and messages."""

import json
import os
import subprocess
import sys
from unittest import mock

from support import ROOT, needs, np

needs("onnx")

from graphs import GraphCase  # noqa: E402
from model_file import safetensors_bytes  # noqa: E402


class Command(GraphCase):
    def setUp(self):
        super().setUp()
        self.model = self.graph("y = Gemm(x, w1, b1)")

    def without(self, package):
        """The real command, in a Python that cannot import a package."""
        script = (
            f"import runpy, sys; sys.modules[{package!r}] = None; del sys.argv[0];"
            "runpy.run_path(sys.argv[0], run_name='__main__')"
        )
        words = [sys.executable, "-c", script, ROOT / "models/export.py", self.model]
        return subprocess.run([*words, "-o", self.out], capture_output=True, text=True)

    def test_onnx_needs_no_pytorch(self):
        run = self.without("torch")
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        self.assertIn("out.safetensors: 6-8, within", run.stdout)
        self.assert_gives(self.x, self.hidden)

    def test_a_missing_package_is_named(self):
        run = self.without("numpy")
        self.assertEqual(run.returncode, 1)
        self.assertRegex(run.stderr, r"\A.*model.onnx: .*pip install -U numpy`\n\Z")

    def test_given_inputs_become_the_samples(self):
        samples = self.folder / "samples.npy"
        np.save(samples, self.x.reshape(20, 2, 3).astype("f8"))
        self.export_file(self.model, "--inputs", samples)
        np.testing.assert_array_equal(self.tensor("check.inputs"), self.x)
        np.testing.assert_allclose(self.tensor("check.outputs"), self.hidden, atol=1e-5)
        self.assertRegex(self.metadata("source"), "ONNX Runtime|reference evaluator")
        for cause, values in [
            (r"\(20, 5\), but a row has 6", self.x[:, :5]),
            ("NaN", self.x * np.nan),
            ("not real numbers", self.x * 1j),
        ]:
            np.save(samples, values)
            self.assert_file_refused(self.model, cause, "--inputs", samples)
        self.assert_file_refused(self.model, "no .npy file", "--inputs", self.model)

    def test_samples_that_prove_little_get_a_warning(self):
        path = self.graph("h = Gemm(x, w1, far)  y = Tanh(h)", far=100.0)
        self.assertIn("proves little", self.export_file(path))

    def test_pixels_may_be_fractions(self):
        self.export_file(self.model, "--pixels", "2/255,-1")
        self.assertEqual(json.loads(self.metadata("pixels")), {"scale": 2 / 255, "offset": -1})

    def test_a_wrong_call_exits_with_2(self):
        for text in "0", "1/0", "nan", "1,2,3", "":
            self.assert_file_refused(self.model, "SCALE", "--pixels", text, status=2)
        self.assert_file_refused(self.model, "leave out", "--activation", "relu", status=2)
        self.assertEqual(self.command(self.model)[0], 2)
        self.assertEqual(self.command(self.model, "-o", self.model)[0], 2)

    def test_a_file_that_is_no_model_is_named_with_the_cause(self):
        whole = self.model.read_bytes()
        for cause, contents in [
            ("neither", b""),
            ("neither", b"<!DOCTYPE html>"),
            ("Git LFS", b"version https://git-lfs.github.com/spec/v1\n"),
            ("cut short", whole[: len(whole) // 2]),
            ("'w1' is damaged", whole.replace(b"\x08\x06\x08\x08", b"\x08\x07\x08\x08")),
        ]:
            self.model.write_bytes(contents)
            self.assert_file_refused(self.model, f"model.onnx: .*{cause}")
        self.assert_file_refused(self.folder / "absent", "absent: No such file")
        (self.folder / "net.keras").write_bytes(b"PK\3\4")
        self.assert_file_refused(self.folder / "net.keras", "a Keras model; write it as ONNX")

    def test_a_failed_write_leaves_the_earlier_file_whole(self):
        self.out.write_text("earlier")
        for linked in False, True:
            if linked:
                os.link(self.out, self.folder / "twin")
            with mock.patch("os.fsync", side_effect=OSError(28, "No space left on device")):
                status, messages = self.command(self.model, "-o", self.out)
            self.assertEqual((status, messages), (1, f"{self.out}: No space left on device\n"))
            self.assertEqual(self.out.read_text(), "earlier")
            self.assertEqual(len(list(self.folder.iterdir())), 2 + linked)

    def test_a_protected_file_and_one_of_another_kind_are_kept(self):
        bare = safetensors_bytes({"weight": self.w1}, {})
        for name, contents, mode, cause in [
            ("kept.safetensors", b"kept", 0o444, "Permission denied"),
            ("other.onnx", self.model.read_bytes(), 0o644, "no tensorf model"),
            ("bare.safetensors", bare, 0o644, "no tensorf model"),
            ("train.py", b"import torch", 0o644, "no tensorf model"),
        ]:
            path = self.folder / name
            path.write_bytes(contents)
            path.chmod(mode)
            status, messages = self.command(self.model, "-o", path)
            self.assertEqual((status, path.read_bytes()), (1, contents))
            self.assertIn(cause, messages)

    def test_links_and_permissions_outlast_a_write(self):
        target, twin = self.folder / "target", self.folder / "twin"
        self.out.symlink_to("target")
        self.export_file(self.model, "--pixels", "1/255")
        target.chmod(0o640)
        self.export_file(self.model, "--pixels", "2/255")
        os.link(target, twin)
        self.export_file(self.model)
        self.assertTrue(self.out.is_symlink())
        self.assertEqual(target.stat().st_mode & 0o777, 0o640)
        self.assertNotIn(b"tensorf.pixels", twin.read_bytes())
        self.assert_gives(self.x, self.hidden)

    def test_standard_output_gets_the_model_alone_and_where_it_stands(self):
        self.export_file(self.model)
        words = [sys.executable, ROOT / "models/export.py", self.model, "-o", "/dev/stdout"]
        self.assertEqual(subprocess.run(words, capture_output=True).stdout, self.out.read_bytes())
        log = self.folder / "log"
        log.write_text("kept")
        with log.open("ab") as file:
            subprocess.run(words, stdout=file, stderr=subprocess.DEVNULL, check=True)
        self.assertEqual(log.read_bytes(), b"kept" + self.out.read_bytes())
