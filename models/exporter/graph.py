"""What a framework does to its input, as a graph of operations on rows.

Every node holds (rows, width) values, whatever shape the framework gives them, so a reshape adds
no node. Weights and other constants stay plain arrays. Read chain.py next.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from model_file import Array, erf

from exporter import ExportError
from exporter.builder import Function, Linear, Pick, Step

# What exporters spell activations and norms with. chain.py finds out what the spelling means.
ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": np.reciprocal,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": lambda x: np.log(np.where(x < np.finfo(float).tiny, 0, x)),  # subnormals lack digits
    "erf": erf,
    "erfc": lambda x: 1 - erf(x),
    "max": np.maximum,
    "min": np.minimum,
    "clip": np.clip,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "not": np.logical_not,
    "where": np.where,
    "prelu": lambda x, slope: np.where(x > 0, x, slope * x),
}
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Node:
    origin: str  # the framework's name for the operation, for messages
    inputs: tuple["Node", ...]
    compute: Callable[..., Array]  # a Step where the operation is one
    width: int
    numbers: tuple[float, ...] = ()  # its scalar constants, of which one may be alpha or epsilon
    serial: int = field(default_factory=lambda: next(_serials))  # above those of its inputs


@dataclass(frozen=True)
class Signal:
    """A tensor that depends on the input: a node's values in the framework's shape."""

    node: Node
    shape: tuple[int, ...]

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.node.width

    def positions(self) -> Array:
        """Put through a reshape or a slice in the signal's place, these show what it does."""
        return np.arange(math.prod(self.shape)).reshape(self.shape)


Value = Signal | Array | float


def start(rows: int, shapes: Sequence[tuple[int, ...]]) -> list[Signal]:
    """The network's inputs, which stand side by side in a row."""
    widths = [math.prod(shape) // rows for shape in shapes]
    root = Node("the input", (), np.asarray, sum(widths))
    parts = np.split(np.arange(root.width), np.cumsum(widths)[:-1])
    return [
        Signal(Node("the input", (root,), Pick.of(columns), len(columns)), shape)
        for columns, shape in zip(parts, shapes, strict=True)
    ]


class Operation:
    """Adds one of the framework's operations to the graph."""

    def __init__(self, origin: str) -> None:
        self.origin = origin

    def refusal(self, reason: str = "is not a layer that tensorf has") -> ExportError:
        return ExportError(f"{self.origin} {reason}")

    def _step(self, x: Signal, step: Step, shape: tuple[int, ...]) -> Signal:
        numbers = (step.parameter,) if isinstance(step, Function) else ()
        return Signal(
            Node(self.origin, (x.node,), step, math.prod(shape) // x.rows, numbers), shape
        )

    def _signal(self, x: Value) -> Signal:
        if not isinstance(x, Signal):
            raise self.refusal("has weights that depend on the input")
        return x

    def _by_row(self, positions: Array, rows: int, width: int) -> Array:
        """The columns that positions name, which must be the same in every row."""
        if positions.size > 0 and positions.size % rows == 0:
            columns = positions.reshape(rows, -1) - width * np.arange(rows)[:, None]
            if (columns == columns[0]).all() and columns.min() >= 0 and columns.max() < width:
                return columns[0]
        raise self.refusal("does not treat the rows of a batch alike")

    def _check_covers_row(self, x: Signal, axes: Sequence[int]) -> None:
        groups = np.moveaxis(x.positions(), axes, range(-len(axes), 0))
        size = math.prod(x.shape[axis] for axis in axes)
        if size != x.node.width or not np.array_equal(groups.ravel(), np.arange(groups.size)):
            raise self.refusal(f"works along axes {list(axes)} of {x.shape}, not on whole rows")

    def rearrange(self, x: Signal, positions: Array) -> Signal:
        pick = Pick.of(self._by_row(positions, x.rows, x.node.width))
        if pick.keeps_columns(x.node.width):
            return Signal(x.node, positions.shape)
        return self._step(x, pick, positions.shape)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Signal:
        """Only of picks from one node, such as [1 - p, p] or columns that are scaled apart."""
        signals = [part for part in parts if isinstance(part, Signal)]
        sources, picks = zip(*(_picked_from(signal.node) for signal in signals), strict=True)
        if len(signals) < len(parts) or len(set(sources)) > 1:
            raise self.refusal("joins separate branches, but tensorf runs one chain of layers")
        rows, offsets = signals[0].rows, np.cumsum([0, *(len(pick.columns) for pick in picks)])
        together = np.arange(rows * offsets[-1]).reshape(rows, -1)
        pieces = np.split(together, offsets[1:-1], axis=1)
        positions = np.concatenate(
            [piece.reshape(signal.shape) for piece, signal in zip(pieces, signals, strict=True)],
            axis,
        )
        joined = Pick(
            np.concatenate([pick.columns for pick in picks]),
            np.concatenate([pick.scale for pick in picks]),
            np.concatenate([pick.shift for pick in picks]),
        ).then(Pick.of(self._by_row(positions, rows, offsets[-1])))
        return self._step(Signal(sources[0], (rows, sources[0].width)), joined, positions.shape)

    def matmul(self, x: Value, weight: Value) -> Signal:
        """x · weight, for a weight of (inputs, outputs) or (inputs)."""
        if isinstance(weight, Signal) and len(weight.shape) == 1 and isinstance(x, np.ndarray):
            return self.matmul(weight, x.T)  # a matrix times one vector
        if isinstance(weight, Signal) or not isinstance(x, Signal):
            raise self.refusal("has a right factor that depends on the input")
        weight = np.asarray(weight, np.float64)
        if weight.ndim == len(x.shape) == 3 and len(weight) == 1:
            weight = weight[0]
        if weight.ndim not in (1, 2) or x.shape[-1:] != weight.shape[:1] or weight.size == 0:
            raise self.refusal(f"cannot multiply {x.shape} by {weight.shape}")
        self._check_covers_row(x, [-1])
        return self._step(x, Linear(np.atleast_2d(weight.T)), x.shape[:-1] + weight.shape[1:])

    def activation(self, x: Value, name: str, alpha: float = 0.0) -> Signal:
        x = self._signal(x)
        return self._step(x, Function(name, alpha), x.shape)

    def row_function(
        self, x: Value, name: str, axes: Sequence[int], epsilon: float = 0.0
    ) -> Signal:
        self._check_covers_row(self._signal(x), axes)
        return self.activation(x, name, epsilon)

    def scale_and_shift(self, x: Value, scale: Value | None, shift: Value | None) -> Signal:
        x = x if scale is None else self.arithmetic("mul", x, scale)
        return self._signal(x if shift is None else self.arithmetic("add", x, shift))

    def batch_norm(self, x: Signal, parameters: Sequence[Value | None], epsilon: float) -> Signal:
        """The parameters are weight, bias, mean and variance, each along axis 1."""
        shape = (-1,) + (1,) * (len(x.shape) - 2)
        weight, bias, mean, variance = (_reshaped(value, shape) for value in parameters)
        if mean is None or variance is None:
            raise self.refusal("has no running statistics, so it mixes the rows of a batch")
        deviation = self.arithmetic("sqrt", self.arithmetic("add", variance, epsilon))
        standard = self.arithmetic("div", self.arithmetic("sub", x, mean), deviation)
        return self.scale_and_shift(standard, weight, bias)

    def reduce(
        self, x: Signal, function: Callable[..., Array], axes: Sequence[int], keep_axes: bool
    ) -> Signal:
        """One value for each row: its mean, say."""
        axes = axes or range(len(x.shape))
        self._check_covers_row(x, axes)
        node = Node(self.origin, (x.node,), lambda v: function(v, axis=1, keepdims=True), 1)
        return Signal(node, x.positions().sum(tuple(axes), keepdims=keep_axes).shape)

    def arithmetic(self, name: str, *operands: Value) -> Value:
        """One of ARITHMETIC, with NumPy's broadcasting."""
        function = ARITHMETIC[name]
        signals = [x for x in operands if isinstance(x, Signal)]
        if not signals:
            return function(*(np.asarray(x, np.float64) for x in operands))
        shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
        rows = signals[0].rows
        nodes = [self.rearrange(x, np.broadcast_to(x.positions(), shape)).node for x in signals]
        constants = [
            None if isinstance(x, Signal) else self._constant_row(x, shape, rows) for x in operands
        ]

        def compute(*values: Array) -> Array:
            variables = iter(values)
            arguments = [next(variables) if row is None else row for row in constants]
            return function(*arguments).astype(np.float64)

        known = [row for row in constants if row is not None]
        numbers = tuple(float(row[0]) for row in known if (row == row[0]).all())
        pick = _as_pick(name, constants, nodes[0].width) if len(signals) == 1 else None
        node = Node(self.origin, tuple(nodes), pick or compute, nodes[0].width, numbers)
        return Signal(node, shape)

    def _constant_row(self, x: Array | float, shape: tuple[int, ...], rows: int) -> Array:
        values = np.broadcast_to(np.asarray(x, np.float64), shape).reshape(rows, -1)
        if not np.array_equal(values[1:], values[:-1], equal_nan=True):
            raise self.refusal("does not treat the rows of a batch alike")
        return values[0]


def _reshaped(x: Value | None, shape: tuple[int, ...]) -> Value | None:
    if isinstance(x, Signal):
        return Signal(x.node, x.positions().reshape(shape).shape)
    return None if x is None else np.reshape(x, shape)


def _as_pick(name: str, constants: Sequence[Array | None], width: int) -> Pick | None:
    """Arithmetic on one signal, which None stands for, as a scale and a shift if it is one."""
    columns = np.arange(width)
    match name, *constants:
        case ("neg", None):
            return Pick.of(columns, scale=-1.0)
        case ("add", None, np.ndarray() as row) | ("add", np.ndarray() as row, None):
            return Pick.of(columns, shift=row)
        case ("mul", None, np.ndarray() as row) | ("mul", np.ndarray() as row, None):
            return Pick.of(columns, scale=row)
        case ("sub", None, np.ndarray() as row):
            return Pick.of(columns, shift=-row)
        case ("sub", np.ndarray() as row, None):
            return Pick.of(columns, scale=-1.0, shift=row)
        case ("div", None, np.ndarray() as row):
            return Pick.of(columns, scale=1 / row)
    return None


def _picked_from(node: Node) -> tuple[Node, Pick]:
    """The nearest node before this one that is no pick, and the pick that leads from it."""
    pick = Pick.of(np.arange(node.width))
    while isinstance(node.compute, Pick):
        pick = node.compute.then(pick)
        node = node.inputs[0]
    return node, pick
