"""Reads an ONNX graph, node by node. Nothing here imports PyTorch.

Whatever depends only on weights and shapes is computed on the spot, so the many ways to transpose
a weight or to work out a flat shape need no code of their own.
"""
# ruff: noqa: ANN401

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from model_file import ACTIVATIONS, DEFAULT_ALPHAS, Array, Label
from onnx import helper

from exporter import ExportError, WrongCall, first_line, onnx_file
from exporter.check import Feed, Source
from exporter.graph import Operation, Signal, start

MAX_BATCH_VALUES = 1 << 24
DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
REARRANGEMENTS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Identity"}
REARRANGEMENTS |= {"Split", "Slice", "Gather", "ArrayFeatureExtractor"}
ACTIVATION_OF_NODE = {name.title().replace("_", ""): name for name in ACTIVATIONS}  # as LeakyRelu
ARITHMETIC = {"Sum": "add", "Greater": "gt", "GreaterOrEqual": "ge", "Less": "lt"}
ARITHMETIC |= {"LessOrEqual": "le"} | {
    name: name.lower()
    for name in "Add Sub Mul Div Neg Pow Abs Sqrt Reciprocal Exp Log Erf Max Min Not Where".split()
}
REDUCTIONS: dict[str, Callable[..., Array]] = {
    "ReduceMean": np.mean,
    "ReduceSum": np.sum,
    "ReduceMax": np.max,
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSumExp": np.logaddexp.reduce,
}


@dataclass(frozen=True)
class Decision:
    """The class that a signal's values choose: scikit-learn's label output."""

    origin: str
    signal: Signal


def read_onnx(path: Path, chosen: str | None) -> Source:
    model = onnx_file.load(path)
    if chosen is not None:
        _keep_output(model.graph, chosen)
    inputs = onnx_file.inputs_of(model.graph)
    names, feed = [value.name for value in inputs], _feed(inputs, model.graph)
    reader = _Reader(model)
    reader.values |= zip(names, start(feed.batch, feed.shapes), strict=True)
    try:
        output = reader.only_output(model.graph)
    except ExportError as error:
        if len(model.graph.output) == 1:
            raise
        outputs = _listed(value.name for value in model.graph.output)
        raise ExportError(f"{error}; --onnx-output chooses among the outputs {outputs}") from error

    def run(rows: Array, in_double: bool) -> tuple[str, Array]:
        try:
            name, compute = onnx_file.runner(model, reader.zipped.get(output, output), in_double)
            return name, feed.apply(lambda x: compute(dict(zip(names, x, strict=True))), rows)
        except Exception as error:
            raise ExportError(f"the model does not run: {first_line(error)}") from error

    notes = [f"a row holds the inputs side by side: {', '.join(names)}"] if len(names) > 1 else []
    signal = reader.values[output]
    return Source(signal, feed, run, reader.labels.get(signal.node), notes=notes)


def _keep_output(graph: onnx.GraphProto, chosen: str) -> None:
    """What only the others need is then never read, so it may be anything."""
    names = [value.name for value in graph.output]
    if chosen not in names:
        raise WrongCall(f"there is no output {chosen!r}; the graph has {_listed(names)}")
    del graph.output[names.index(chosen) + 1 :], graph.output[: names.index(chosen)]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _feed(inputs: Sequence[onnx.ValueInfoProto], graph: onnx.GraphProto) -> Feed:
    """The first axis is the batch. A free axis gets the size 1, but for a row's own."""
    if not inputs:
        raise ExportError("the graph has no input")
    shapes, dtypes = [], []
    for value in inputs:
        tensor = value.type.tensor_type
        known = tensor.elem_type in helper.get_all_tensor_dtypes()
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if known else None
        if dtype is None or dtype.kind not in "fiu":
            raise ExportError(f"the input {value.name!r} is not a tensor of numbers")
        sizes = [axis.dim_value for axis in tensor.shape.dim]
        if len(inputs) == 1 and len(sizes) != 1 and min(sizes[-1:], default=0) <= 0:
            sizes = [*(sizes[:-1] or [1]), _inputs_of_first_product(graph)]
        if not sizes or (len(sizes) > 1 and sizes[-1] <= 0):
            raise ExportError(f"the input {value.name!r} does not state the size of a row")
        shapes.append(tuple(max(size, 1) for size in sizes))
        dtypes.append(dtype)
    if sum(map(math.prod, shapes)) > MAX_BATCH_VALUES:
        raise ExportError(f"a batch of inputs, {shapes}, has over {MAX_BATCH_VALUES:,} values")
    return Feed(min(shape[0] if len(shape) > 1 else 1 for shape in shapes), shapes, dtypes)


def _inputs_of_first_product(graph: onnx.GraphProto) -> int:
    """The size of a row by the first weights, or 0."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type in ("MatMul", "Gemm"):
            transposed = any(a.name == "transB" and a.i for a in node.attribute)
            return shapes.get(node.input[1], [0])[-1 if transposed else 0]
    return 0


class _Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.opsets = {entry.domain: entry.version for entry in model.opset_import}
        self.opsets.setdefault("", self.opsets.get("ai.onnx", 1))
        self.values: dict[str, Any] = {}  # a constant array, a Signal or a Decision
        self.labels: dict[object, list[Label]] = {}  # for the node whose columns they name
        self.zipped: dict[str, str] = {}  # a ZipMap's output, and the tensor that it was made of

    def read(self, graph: onnx.GraphProto) -> list[Any]:
        self.values |= {tensor.name: onnx_file.values_of(tensor) for tensor in graph.initializer}
        outputs = [value.name for value in graph.output]
        for node in onnx_file.nodes_for(graph, outputs):
            operation = _Node(node, self)
            try:
                self.values |= zip(node.output, operation.results(), strict=False)
            except ExportError:
                raise
            except Exception as error:
                raise operation.refusal(f"is malformed: {first_line(error)}") from error
        if missing := [name for name in outputs if name not in self.values]:
            raise ExportError(f"the output {missing[0]!r} is no layer's result")
        return [self.values[name] for name in outputs]

    def only_output(self, graph: onnx.GraphProto) -> str:
        """The output to keep. Others may only choose a class by it, or list the classes."""
        outputs = dict(zip((value.name for value in graph.output), self.read(graph), strict=True))
        kept = {value.node: name for name, value in outputs.items() if isinstance(value, Signal)}
        if len(kept) > 1:
            raise ExportError(f"the graph gives {len(kept)} results, but tensorf gives one")
        for name, value in outputs.items():
            if isinstance(value, np.ndarray) and value.tolist() not in self.labels.values():
                raise ExportError(f"the output {name!r} does not depend on the input")
            if isinstance(value, Decision) and value.signal.node not in kept:
                raise ExportError(
                    f"{value.origin} is not a layer that tensorf has; "
                    "export the scores that it chooses from"
                )
        return next(iter(kept.values()))


class _Node(Operation):
    def __init__(self, node: onnx.NodeProto, reader: _Reader) -> None:
        kind = node.op_type if node.domain in DOMAINS else f"{node.domain}.{node.op_type}"
        super().__init__(f"{kind if kind.isprintable() else repr(kind)} {_name_of(node)!r}")
        self.node, self.kind, self.reader = node, kind, reader
        if missing := [name for name in node.input if name and name not in reader.values]:
            raise self.refusal(f"reads {missing[0]!r}, which no layer before it gives")
        self.inputs: list[Any] = [reader.values[name] if name else None for name in node.input]

    def attribute(self, name: str, default: object = None) -> Any:
        found = [helper.get_attribute_value(a) for a in self.node.attribute if a.name == name]
        return found[0] if found else default

    def input(self, index: int, default: object = None) -> Any:
        """Later opsets take as an input what earlier ones took as an attribute."""
        given = index < len(self.inputs) and self.inputs[index] is not None
        return self.inputs[index] if given else default

    def _evaluated(self, inputs: Sequence[Array | None]) -> list[Array]:
        named = {name: x for name, x in zip(self.node.input, inputs, strict=True) if x is not None}
        return onnx_file.evaluate(self.node, self.reader.opsets, named)

    def results(self) -> Sequence[object]:
        x = self.input(0)
        variable = [isinstance(value, Signal | Decision) for value in self.inputs]
        if self.node.domain not in DOMAINS or self.kind in ("Loop", "Scan"):
            raise self.refusal()
        if self.kind.startswith("Random") or self.kind in ("Bernoulli", "Multinomial"):
            raise self.refusal("draws random numbers")
        if self.kind == "If" and not variable[0]:
            return self.reader.read(self.attribute("then_branch" if x else "else_branch"))
        if not any(variable):
            return self._evaluated(self.inputs)
        if any(isinstance(value, Decision) for value in self.inputs):
            return [self._label()]
        if self.kind in ("Shape", "Size"):
            return self._evaluated([x.positions()])
        if self.kind == "CastLike" and not variable[0]:
            return [x.astype(np.result_type(x, np.float32))]
        if self.kind in REARRANGEMENTS and not any(variable[1:]):
            moved = self._evaluated([x.positions(), *self.inputs[1:]])
            return [self.rearrange(x, positions) for positions in moved]
        return [self._layer(x)]

    def _layer(self, x: Signal) -> object:
        match self.kind:
            case "MatMul":
                return self.matmul(x, self.input(1))
            case "Gemm":
                return self._gemm(x, self.input(1), self.input(2))
            case "Softmax" | "LogSoftmax":
                old = self.reader.opsets[""] < 13  # then the axis stood for all the later ones too
                axes = self._axes_from(x, 1) if old else [self.attribute("axis", -1)]
                name = "softmax" if self.kind == "Softmax" else "log_softmax"
                return self.row_function(x, name, axes)
            case "LayerNormalization":
                epsilon = self.attribute("epsilon", 1e-5)
                y = self.row_function(x, "layer_norm", self._axes_from(x, -1), epsilon)
                return self.scale_and_shift(y, self.input(1), self.input(2))
            case "BatchNormalization":
                if self.attribute("training_mode") or len(self.node.output) > 1:
                    raise self.refusal("is in training mode; export the model in eval mode")
                return self.batch_norm(x, self.inputs[1:], self.attribute("epsilon", 1e-5))
            case "InstanceNormalization":  # a LayerNorm, where the channels are the rows
                axes, epsilon = range(2, len(x.shape)), self.attribute("epsilon", 1e-5)
                y = self.row_function(x, "layer_norm", axes, epsilon)
                return self.batch_norm(y, [*self.inputs[1:], 0.0, 1.0], 0.0)
            case "Scaler":
                centred = self.arithmetic("sub", x, np.array(self.attribute("offset", 0.0)))
                return self.arithmetic("mul", centred, np.array(self.attribute("scale", 1.0)))
            case "Dropout":
                if self.input(2, False):
                    raise self.refusal("is in training mode; export the model in eval mode")
                return x
            case "Cast" if self.attribute("to") in onnx_file.FLOATS:
                return x
            case "CastLike" if isinstance(self.input(1), Signal) or self.input(1).dtype.kind == "f":
                return x
            case "Concat":
                return self.concatenate(self.inputs, self.attribute("axis"))
            case "ArgMax":
                self._check_covers_row(x, [self.attribute("axis", 0)])
                return Decision(self.origin, x)
            case "Binarizer":
                return Decision(self.origin, x)
            case "ZipMap":
                self._name_columns(
                    x, self.attribute("classlabels_strings") or self.attribute("classlabels_int64s")
                )
                self.reader.zipped[self.node.output[0]] = self.node.input[0]
                return x
        return self._activation_or_arithmetic(x)

    def _activation_or_arithmetic(self, x: Signal) -> object:
        match self.kind:
            case "Gelu" if self.attribute("approximate") == b"tanh":
                return self.activation(x, "gelu_tanh")
            case kind if kind in ACTIVATION_OF_NODE:
                name = ACTIVATION_OF_NODE[kind]
                return self.activation(
                    x, name, self.attribute("alpha", DEFAULT_ALPHAS.get(name, 0))
                )
            case "Swish" if self.attribute("alpha", 1) == 1:
                return self.activation(x, "silu")
            case "Selu":
                y = self.activation(x, "elu", self.attribute("alpha", 1.6732632))
                return self.arithmetic("mul", y, self.attribute("gamma", 1.050701))
            case "PRelu":
                return self.arithmetic("prelu", *self.inputs)
            case "Clip":
                low = self.input(1, self.attribute("min", -np.inf))
                return self.arithmetic("clip", x, low, self.input(2, self.attribute("max", np.inf)))
            case "Sum" | "Max" | "Min":
                pairwise = functools.partial(self.arithmetic, ARITHMETIC[self.kind])
                return functools.reduce(pairwise, self.inputs)
            case kind if kind in ARITHMETIC:
                return self.arithmetic(ARITHMETIC[kind], *self.inputs)
            case kind if kind in REDUCTIONS:
                axes = [int(axis) for axis in self.input(1, self.attribute("axes", []))]
                return self.reduce(x, REDUCTIONS[kind], axes, bool(self.attribute("keepdims", 1)))
            case "GlobalAveragePool":  # tf2onnx's way to write some means
                return self.reduce(x, np.mean, range(2, len(x.shape)), keep_axes=True)
        raise self.refusal()

    def _axes_from(self, x: Signal, default: int) -> range:
        return range(self.attribute("axis", default) % len(x.shape), len(x.shape))

    def _gemm(self, x: Signal, weight: Array | Signal, bias: Array | Signal | None) -> Signal:
        if self.attribute("transA") and isinstance(x, Signal):
            x = self.rearrange(x, x.positions().T)
        if self.attribute("transB") and not isinstance(weight, Signal):
            weight = weight.T
        shift = None if bias is None else self.arithmetic("mul", bias, self.attribute("beta", 1.0))
        return self.scale_and_shift(self.matmul(x, weight), self.attribute("alpha"), shift)

    def _label(self) -> Decision:
        """The nodes between an ArgMax and the label output only name the class that it chose."""
        x, index = self.input(0), self.input(1)
        if self.kind in ("ArrayFeatureExtractor", "Gather") and isinstance(x, np.ndarray):
            self._name_columns(index.signal, x.ravel().tolist())
            return index
        if self.kind in ("Cast", "Reshape", "Identity", "Squeeze", "Unsqueeze", "Flatten"):
            return x
        raise self.refusal()

    def _name_columns(self, x: Signal, labels: Sequence[Label | bytes]) -> None:
        if len(labels) != x.node.width:
            raise self.refusal(f"has {len(labels)} labels for {x.node.width} outputs")
        self.reader.labels[x.node] = [
            label.decode() if isinstance(label, bytes) else label for label in labels
        ]


def _name_of(node: onnx.NodeProto) -> str:
    return node.name or node.output[0]
