"""The command, on what PyTorch's own ONNX exporters write."""

import importlib.util
import warnings

from support import Case, needs

needs("torch", "onnx")

import networks  # noqa: E402
import torch  # noqa: E402


class PyTorchOnnx(Case):
    def check(self, **options):
        torch.manual_seed(0)
        network, x = networks.every_layer(), torch.tensor(self.normal(20, 1, 2, 3))
        path = self.folder / "model.onnx"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(network, (x[:2],), path, input_names=["x"], verbose=False, **options)
        self.export_file(path)
        self.assert_gives(x, network(x).detach())
        self.assertEqual(self.layers(), networks.EVERY_LAYER)

    def test_the_torchscript_exporter_at_several_opsets(self):
        self.check(dynamo=False, opset_version=9, keep_initializers_as_inputs=True)
        self.check(dynamo=False, opset_version=13, do_constant_folding=False)
        self.check(dynamo=False, opset_version=17, dynamic_axes={"x": {0: "batch"}})
        self.check(dynamo=False, opset_version=20)

    def test_the_dynamo_exporter(self):
        if importlib.util.find_spec("onnxscript") is None:
            self.skipTest("needs the Python package onnxscript")
        self.check(dynamo=True)
