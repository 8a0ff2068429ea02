"""A network as a list of layers, and the file that holds it: tensorf's model format, version 1.

The file is ordinary safetensors, all float32:

    layers.N.weight  (outputs, inputs) for a linear layer, (width) for the others
    layers.N.bias    (outputs)
    check.inputs     (rows, inputs)     a few inputs, and
    check.outputs    (rows, outputs)    the source framework's answers, which loading must reproduce

docs/model.md lists its metadata. This needs only NumPy. Read export.py or train.py next for a
caller, and io/model.h for the reader.
"""

import json
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from exporter.output import write_file
from numpy.typing import NDArray

Array = NDArray[Any]
Label = str | int | float

FORMAT_VERSION = 1
MAX_LAYERS = 1000
MAX_WIDTH = 1 << 20
MAX_HEADER_BYTES = 1 << 20
MAX_WEIGHTS = 1 << 26  # and biases, with each layer's outputs rounded up to 16
MAX_SAMPLE_VALUES = 1 << 25

erf = np.vectorize(math.erf, otypes=[np.float64])


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def log_softmax(x: Array) -> Array:
    x = x - x.max(axis=1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=1, keepdims=True))


def layer_norm(x: Array, epsilon: float) -> Array:
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + epsilon)


def gelu_tanh(x: Array) -> Array:
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# Functions of each value alone, and of alpha.
ACTIVATIONS: dict[str, Callable[[Array, float], Array]] = {
    "none": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0),
    "leaky_relu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "gelu": lambda x, _: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x, _: gelu_tanh(x),
    "silu": lambda x, _: x * sigmoid(x),
    "tanh": lambda x, _: np.tanh(x),
    "sigmoid": lambda x, _: sigmoid(x),
}
DEFAULT_ALPHAS = {"leaky_relu": 0.01, "elu": 1.0}

# Functions of a whole row, and of epsilon.
ROW_FUNCTIONS: dict[str, Callable[[Array, float], Array]] = {
    "scale": lambda x, _: x,
    "layer_norm": layer_norm,
    "softmax": lambda x, _: np.exp(log_softmax(x)),
    "log_softmax": lambda x, _: log_softmax(x),
}


@dataclass(frozen=True)
class Layer:
    """Linear: y = activation(x · weightᵀ + bias). The others: activation(g(x) * weight + bias)."""

    type: str  # "linear", or one of ROW_FUNCTIONS
    weight: Array  # linear: (outputs, inputs). The others: (width)
    bias: Array  # (outputs)
    activation: str = "none"
    alpha: float = 0.0  # for the activations in DEFAULT_ALPHAS
    epsilon: float = 0.0  # for layer_norm

    def __call__(self, x: Array) -> Array:
        if self.type == "linear":
            x = x @ self.weight.T
        else:
            x = ROW_FUNCTIONS[self.type](x, self.epsilon) * self.weight
        return ACTIVATIONS[self.activation](x + self.bias, self.alpha)


@dataclass(frozen=True)
class PixelScaling:
    """input = pixel * scale + offset, for a pixel from 0 to 255."""

    scale: float
    offset: float = 0.0


@dataclass(frozen=True)
class Model:
    layers: Sequence[Layer]
    check_inputs: Array  # (rows, inputs)
    check_outputs: Array  # (rows, outputs)
    source: str  # what computed check_outputs
    pixels: PixelScaling | None = None
    labels: Sequence[Label] | None = None  # one for each output


def forward(layers: Sequence[Layer], x: Array) -> Array:
    """In double precision, as the loader's self-check computes it."""
    x = x.astype(np.float64)
    for layer in layers:
        x = layer(x)
    return x


def write_model(path: Path, model: Model) -> None:
    tensors = {"check.inputs": model.check_inputs, "check.outputs": model.check_outputs}
    entries = []
    for index, layer in enumerate(model.layers):
        entry: dict[str, str | float] = {"type": layer.type}
        # The ones and zeros of a bare softmax, say, go without saying. The first layer's stay, to
        # give the width.
        for part, default in ("weight", 1), ("bias", 0):
            values = getattr(layer, part)
            if layer.type == "linear" or index == 0 or (values != default).any():
                entry[part] = name = f"layers.{index}.{part}"
                tensors[name] = values
        entry["activation"] = layer.activation
        if layer.activation in DEFAULT_ALPHAS:
            entry["alpha"] = layer.alpha
        if layer.type == "layer_norm":
            entry["epsilon"] = layer.epsilon
        entries.append(entry)

    metadata = {
        "tensorf.version": str(FORMAT_VERSION),
        "tensorf.layers": json.dumps(entries, allow_nan=False),
        "tensorf.source": model.source,
    }
    if model.pixels is not None:
        metadata["tensorf.pixels"] = json.dumps(asdict(model.pixels), allow_nan=False)
    if model.labels is not None:
        metadata["tensorf.labels"] = json.dumps(list(model.labels), allow_nan=False)
    write_file(path, safetensors_bytes(tensors, metadata))


def safetensors_bytes(tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> bytes:
    """The header's length in 8 bytes, the header in JSON, then every tensor's values."""
    entries: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for name, tensor in tensors.items():
        begin, end = end, end + 4 * tensor.size
        entries[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [begin, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # aligns the values
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError("the list of layers and the labels take over 1 MiB, which is the limit")
    values = [tensor.astype("<f4").tobytes() for tensor in tensors.values()]
    return b"".join([struct.pack("<Q", len(header)), header, *values])
