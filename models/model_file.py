"""Writes a multilayer perceptron in tensorf's model format, version 1.

The file is ordinary safetensors, all float32:

    layers.N.weight  (outputs, inputs)
    layers.N.bias    (outputs)
    check.inputs     (rows, inputs)     a few inputs, and
    check.outputs    (rows, outputs)    PyTorch's answers, which loading must reproduce

Its metadata holds the version, the list of layers and, for a model that reads pictures, how a
pixel becomes an input. Read train.py next for a caller, and io/model.h for the reader.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

FORMAT_VERSION = 1
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"none": lambda x: x, "relu": torch.relu}


@dataclass(frozen=True)
class Layer:
    """y = activation(x · weightᵀ + bias)"""

    weight: Tensor  # (outputs, inputs)
    bias: Tensor  # (outputs)
    activation: str

    def __call__(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](torch.nn.functional.linear(x, self.weight, self.bias))


@dataclass(frozen=True)
class PixelScaling:
    """input = pixel * scale + offset, for a pixel from 0 to 255."""

    scale: float
    offset: float


def forward(layers: Sequence[Layer], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def write_model(
    path: Path, layers: Sequence[Layer], check_inputs: Tensor, pixels: PixelScaling | None = None
) -> None:
    tensors = {"check.inputs": check_inputs, "check.outputs": forward(layers, check_inputs)}
    entries = []
    for index, layer in enumerate(layers):
        weight, bias = f"layers.{index}.weight", f"layers.{index}.bias"
        tensors |= {weight: layer.weight, bias: layer.bias}
        entries.append(
            {"type": "linear", "weight": weight, "bias": bias, "activation": layer.activation}
        )

    metadata = {"tensorf.version": str(FORMAT_VERSION), "tensorf.layers": json.dumps(entries)}
    if pixels is not None:
        metadata["tensorf.pixels"] = json.dumps(asdict(pixels))

    packed = {name: tensor.detach().float().contiguous() for name, tensor in tensors.items()}
    replace_file(path, safetensors.torch.save(packed, metadata))


def replace_file(path: Path, contents: bytes) -> None:
    """Writes under another name first, so that an interrupted run leaves the old file whole."""
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
