"""Writes small ONNX files from ONNX's own text format."""

import onnx
from onnx import numpy_helper
from support import Case, np


class GraphCase(Case):
    """Every graph may use the weights of a 6-8-4 network: w1 (6, 8), b1, w2 (8, 4) and b2."""

    def setUp(self):
        super().setUp()
        self.w1, self.b1 = self.normal(6, 8) / 2, self.normal(8)
        self.w2, self.b2 = self.normal(8, 4) / 2, self.normal(4)
        self.x = self.normal(20, 6)
        self.hidden = self.x @ self.w1 + self.b1

    def graph(self, body, opset=13, inputs="float[N,6] x", outputs="float[?,?] y", **constants):
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": {opset}, "ai.onnx.ml": 1]>'
            f"network ({inputs}) => ({outputs}) {{ {body} }}"
        )
        weights = {"w1": self.w1, "b1": self.b1, "w2": self.w2, "b2": self.b2}
        for name, values in (weights | constants).items():
            values = np.float32(values) if isinstance(values, float) else values
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        onnx.save(model, self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def around(self, body, **options):
        """The body takes the hidden values from h to a."""
        return self.graph(f"h = Gemm(x, w1, b1) {body} y = Gemm(a, w2, b2)", **options)

    def check(self, path, expected, layers):
        self.export_file(path)
        self.assert_gives(self.x, expected)
        self.assertEqual(self.layers(), layers)
