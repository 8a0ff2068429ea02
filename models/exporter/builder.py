"""Folds a row of steps into as few layers as keep its accuracy. All arithmetic is in float64."""

from dataclasses import dataclass, replace

import numpy as np
from model_file import MAX_WEIGHTS, ROW_FUNCTIONS, Array, Layer

from exporter import ExportError

# Folding (x - mean) / deviation into the weights adds mean / deviation times float32's rounding
# error of 6e-8. Up to here that stays below 2e-6; beyond it the mean is subtracted first.
MAX_FOLDED_SHIFT = 32
# A value that is measured from a bound is rounded as the bound is: up to here, by 2e-6.
MAX_NEAR_BOUND = 32


@dataclass(frozen=True)
class Pick:
    """y = x[:, columns] * scale + shift: a normalisation, a slice, or both."""

    columns: Array
    scale: Array
    shift: Array

    @staticmethod
    def of(columns: Array, scale: Array | float = 1.0, shift: Array | float = 0.0) -> "Pick":
        zeros = np.zeros(len(columns))
        return Pick(columns, zeros + scale, zeros + shift)

    def __call__(self, x: Array) -> Array:
        return x[:, self.columns] * self.scale + self.shift

    def then(self, after: "Pick") -> "Pick":
        scale = self.scale[after.columns] * after.scale
        return Pick(self.columns[after.columns], scale, after(self.shift[None])[0])

    def keeps_columns(self, width: int) -> bool:
        return np.array_equal(self.columns, np.arange(width))

    def keeps_values(self) -> bool:
        return bool((self.scale == 1).all() and (self.shift == 0).all())


@dataclass(frozen=True)
class Linear:
    weight: Array  # (outputs, inputs)

    def __call__(self, x: Array) -> Array:
        return x @ self.weight.T


@dataclass(frozen=True)
class Function:
    name: str  # of ACTIVATIONS or ROW_FUNCTIONS
    parameter: float = 0.0  # alpha or epsilon

    def layer(self, width: int) -> Layer:
        ones, zeros = np.ones(width), np.zeros(width)
        if self.name in ROW_FUNCTIONS:
            return Layer(self.name, ones, zeros, epsilon=self.parameter)
        return Layer("scale", ones, zeros, self.name, self.parameter)

    def __call__(self, x: Array) -> Array:
        return self.layer(x.shape[1])(x)


@dataclass(frozen=True)
class Clip:
    """A model file has no such layer, but ReLUs make the same function."""

    low: Array  # (width), and -inf or inf where there is no bound
    high: Array
    origin: str  # for messages

    def __call__(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)

    def steps(self) -> list[Pick | Linear | Function]:
        sides = [(1.0, self.low), (-1.0, self.high)]
        sides = [(sign, bound) for sign, bound in sides if np.isfinite(bound).any()]
        if any(abs(bound).max() > MAX_NEAR_BOUND for _, bound in sides):
            return self._from_the_middle()
        columns = np.arange(len(self.low))
        steps: list[Pick | Linear | Function] = []
        for sign, bound in sides:  # low + relu(x - low), then high - relu(high - x)
            inside = Pick.of(columns, sign, -sign * bound)
            steps += [inside, Function("relu"), Pick.of(columns, sign, bound)]
        return steps

    def _from_the_middle(self) -> list[Pick | Linear | Function]:
        """Four ReLUs side by side, of which only one is not zero between the bounds.

        So a bound of 1e6 costs small values no digits. With m, the point nearest to 0 among them:
        m + relu(x - m) - relu(m - x) - relu(x - high) + relu(low - x)
        """
        width = len(self.low)
        if 8 * width * width > MAX_WEIGHTS:
            raise ExportError(f"{self.origin} has bounds too far from 0 for {width:,} values")
        middle, columns = self(np.zeros(width)), np.arange(width)
        knees = np.concatenate([middle, middle, self.high, self.low])
        slopes, signs = np.repeat([[1.0, -1, 1, -1], [1.0, -1, -1, 1]], width, axis=1)
        used = np.isfinite(knees)
        copies = np.tile(np.eye(width), (4, 1))[used]  # (ReLUs, width)
        return [
            Linear(copies),
            Pick.of(np.arange(len(copies)), slopes[used], -(slopes * knees)[used]),
            Function("relu"),
            Linear(copies.T * signs[used]),
            Pick.of(columns, shift=middle),
        ]


Step = Pick | Linear | Function | Clip


def build(inputs: int, steps: list[Step]) -> list[Layer]:
    layers: list[Layer] = []
    pending = Pick.of(np.arange(inputs))  # what is still to be done to the last layer's outputs
    plain = [part for x in steps for part in (x.steps() if isinstance(x, Clip) else [x])]
    for step in [*plain, None]:
        if isinstance(step, Pick):
            pending = pending.then(step)
            continue
        pending = _fold_backward(layers, pending)
        width = len(layers[-1].bias) if layers else inputs
        if isinstance(step, Linear):
            layers += _fold_forward(width, pending, step.weight)
        else:
            layers += _as_layers(width, pending)
        if isinstance(step, Function):
            _append(layers, step.layer(len(pending.columns)))
        pending = Pick.of(np.arange(len(layers[-1].bias) if layers else inputs))
    return layers


def _append(layers: list[Layer], layer: Layer) -> None:
    if layer.type == "scale" and layers and layers[-1].activation == "none":
        layers[-1] = replace(layers[-1], activation=layer.activation, alpha=layer.alpha)
    else:
        layers.append(layer)


def _scaled(layer: Layer, scale: Array, shift: Array | float = 0.0) -> Layer:
    """The layer with another scale and shift before its activation."""
    return replace(layer, weight=(layer.weight.T * scale).T, bias=layer.bias * scale + shift)


def _fold_backward(layers: list[Layer], pick: Pick) -> Pick:
    """Moves what it can of a pick into the layers before it, and returns the rest."""
    if not layers:
        return pick
    # An output that is not picked need not be computed, unless a softmax or a norm reads it.
    first = max((i for i, layer in enumerate(layers) if layer.type != "scale"), default=0)
    if layers[first].type == "linear":
        layers[first:] = [
            replace(layer, weight=layer.weight[pick.columns], bias=layer.bias[pick.columns])
            for layer in layers[first:]
        ]
        pick = replace(pick, columns=np.arange(len(pick.columns)))
    if not pick.keeps_columns(len(layers[-1].bias)):
        return pick
    if layers[-1].activation == "none":
        layers[-1] = _scaled(layers[-1], pick.scale, pick.shift)
        return Pick.of(pick.columns)
    if layers[-1].activation == "sigmoid":  # 1 - sigmoid(x) = sigmoid(-x)
        opposite = (pick.scale == -1) & (pick.shift == 1)
        sign = np.where(opposite, -1.0, 1.0)
        layers[-1] = _scaled(layers[-1], sign)
        return Pick(pick.columns, pick.scale * sign, pick.shift - opposite)
    return pick


def _centre(width: int, pick: Pick) -> tuple[list[Layer], Pick]:
    """Splits a large mean off a pick, as a layer that subtracts it exactly."""
    far = (np.abs(pick.shift) > MAX_FOLDED_SHIFT) & (pick.scale != 0)
    if not far.any():
        return [], pick
    mean = np.zeros(width, np.float32)
    mean[pick.columns[far]] = -pick.shift[far] / pick.scale[far]
    rest = Pick.of(np.arange(width), shift=mean).then(pick)
    return [Layer("scale", np.ones(width), -mean.astype(np.float64))], rest


def _fold_forward(width: int, pick: Pick, weight: Array) -> list[Layer]:
    layers, pick = _centre(width, pick)
    folded = weight * pick.scale
    if not pick.keeps_columns(width):
        folded, picked = np.zeros((len(weight), width)), folded
        np.add.at(folded.T, pick.columns, picked.T)
    return [*layers, Layer("linear", folded, weight @ pick.shift)]


def _as_layers(width: int, pick: Pick) -> list[Layer]:
    """A pick that has no linear layer to go into."""
    if not pick.keeps_columns(width):
        return _fold_forward(width, pick, np.eye(len(pick.columns)))
    return [] if pick.keeps_values() else [Layer("scale", pick.scale, pick.shift)]
