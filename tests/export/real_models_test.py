"""Five networks that other people trained, from $TENSORF_DATA/models."""

import importlib.util
import json
import os
from pathlib import Path

from support import Case, np


class RealModels(Case):
    def check(self, name, packages, *options):
        folder = Path(os.environ.get("TENSORF_DATA", "")) / "models" / name
        if not folder.is_dir():
            self.skipTest("needs TENSORF_DATA, with its folder of models")
        if not all(map(importlib.util.find_spec, packages)):
            self.skipTest(f"needs the Python package {' and '.join(packages)}")
        self.export_file(folder / json.loads((folder / "meta.json").read_text())["file"], *options)
        error = self.error_of_run(np.load(folder / "inputs.npy"), np.load(folder / "outputs.npy"))
        print(f"{name}: off by {error:.1e} of the largest output")
        self.assertLess(error, 1e-5)

    def test_a_classifier_from_keras(self):
        self.check("keras_hls4ml_3layer", ["onnx"])

    def test_a_robots_policy_from_jax(self):
        self.check("policy_mujoco_go1", ["onnx"])

    def test_a_classifier_from_scikit_learn(self):
        self.check("sklearn_exograsp", ["onnx"])

    def test_a_state_dict_from_pytorch(self):
        self.check("mnist_ggml", ["torch"], "--activation", "relu")

    def test_bare_safetensors_from_rust(self):
        self.check("mnist_dfdx", ["torch", "safetensors"], "--activation", "relu")
