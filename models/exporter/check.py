"""Chooses sample inputs, and holds the converted layers against the framework's own outputs."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from model_file import (
    MAX_LAYERS,
    MAX_SAMPLE_VALUES,
    MAX_WEIGHTS,
    Array,
    Label,
    Layer,
    Model,
    forward,
)

from exporter import ExportError
from exporter.builder import Pick, Step, build
from exporter.chain import steps_to
from exporter.graph import Signal

TOLERANCE = 5e-5  # of the largest output: half of what the loader allows
ROUNDING_LIMIT = 1e-2  # a difference below this may be the framework's own rounding
GENERATED_SAMPLES = 8
MAX_GIVEN_SAMPLES = 32  # every load computes them all
AMPLITUDES = np.repeat(4.0 ** -np.arange(6), 32)  # of the rows that samples are chosen from


@dataclass(frozen=True)
class Feed:
    """How rows of values become the tensors that the framework takes."""

    batch: int
    shapes: Sequence[tuple[int, ...]]  # of each input, for one batch
    dtypes: Sequence[np.dtype[np.generic]]

    def _columns(self, rows: Array) -> list[Array]:
        ends = np.cumsum([math.prod(shape) // self.batch for shape in self.shapes])
        parts = np.split(rows, ends[:-1], axis=1)
        return [_cast(part, dtype) for part, dtype in zip(parts, self.dtypes, strict=True)]

    def rounded(self, rows: Array) -> Array:
        """The nearest rows that both the framework's types and float32 can hold."""
        return np.concatenate(self._columns(rows), axis=1).astype(np.float32)

    def apply(self, run: Callable[[list[Array]], Array], rows: Array) -> Array:
        """Runs the rows a batch at a time, and fills the last batch by repeating them."""
        batches = np.resize(rows, (math.ceil(len(rows) / self.batch), self.batch, rows.shape[1]))
        outputs = []
        for batch in batches:
            parts = zip(self._columns(batch), self.shapes, strict=True)
            outputs.append(run([x.reshape(shape) for x, shape in parts]).reshape(self.batch, -1))
        return np.concatenate(outputs)[: len(rows)]


def _cast(x: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        x = x.round().clip(limits.min, limits.max)
    return x.astype(dtype)


@dataclass(frozen=True)
class Source:
    """A network as a reader found it."""

    output: Signal
    feed: Feed
    # From rows, and whether to compute in float64, to the framework's name and its outputs.
    run: Callable[[Array, bool], tuple[str, Array]]
    labels: Sequence[Label] | None = None
    examples: Array | None = None  # (rows, inputs): kept beside the generated samples
    notes: Sequence[str] = ()  # what the user should know of how it was read


def convert(source: Source, samples: Array | None = None) -> tuple[Model, float]:
    """The checked model, and its error as a share of the largest output."""
    inputs, steps = steps_to(source.output.node)
    layers = [_as_stored(layer) for layer in build(inputs, steps)]
    _check_layers(layers)
    if samples is not None:
        samples = _as_rows(samples, inputs)
    else:
        samples = _generate(layers, _normalisation(inputs, steps), source.feed)
        if source.examples is not None:
            samples = np.concatenate([source.examples[:GENERATED_SAMPLES], samples])
    samples = source.feed.rounded(samples[: MAX_SAMPLE_VALUES // (inputs + len(layers[-1].bias))])

    ours = forward(layers, samples)
    name, theirs = source.run(samples, False)
    if TOLERANCE < _error(ours, theirs) < ROUNDING_LIMIT:
        name, theirs = source.run(samples, True)
    if not (error := _error(ours, theirs)) <= TOLERANCE:
        raise ExportError(
            f"the converted layers differ from {name} by {error:.1e} of the largest output, "
            f"and {TOLERANCE:.0e} is allowed, so nothing was written"
        )
    if len(samples) > 1 and np.ptp(theirs, axis=0).max() <= 10 * TOLERANCE * abs(theirs).max():
        warnings.warn(
            "all the samples give nearly the same outputs, so the self-check proves little; "
            "give real inputs",
            stacklevel=3,
        )
    return Model(layers, samples, theirs, name, labels=source.labels), error


def _as_stored(layer: Layer) -> Layer:
    return replace(layer, weight=layer.weight.astype("f4"), bias=layer.bias.astype("f4"))


def _check_layers(layers: Sequence[Layer]) -> None:
    if not 1 <= len(layers) <= MAX_LAYERS:
        raise ExportError(f"the network has {len(layers):,} layers, not 1 to {MAX_LAYERS:,}")
    padded = sum(math.ceil(len(x.bias) / 16) * 16 * (x.weight[0].size + 1) for x in layers)
    if padded > MAX_WEIGHTS:
        raise ExportError(f"the network needs {padded:,} weights; the limit is {MAX_WEIGHTS:,}")
    for index, layer in enumerate(layers):
        if not (np.isfinite(layer.weight).all() and np.isfinite(layer.bias).all()):
            raise ExportError(
                f"layer {index} has weights that are NaN or infinite in float32: "
                "did training diverge, or is a deviation zero?"
            )


def _error(ours: Array, theirs: Array) -> float:
    if ours.shape != theirs.shape:
        raise ExportError(f"the samples give outputs of {theirs.shape}, not of {ours.shape}")
    if not np.isfinite(theirs).all():
        raise ExportError("the network gives NaN or infinity for the sample inputs")
    theirs = theirs.astype(np.float32)
    if not theirs.any():
        raise ExportError("every sample gives only zeros, which proves nothing; give real inputs")
    return float(abs(ours - theirs).max() / abs(theirs).max())


def _as_rows(samples: Array, inputs: int) -> Array:
    if samples.size == inputs:
        samples = samples.reshape(1, inputs)
    if inputs == 1 and samples.ndim == 1:
        samples = samples[:, None]
    if samples.size == 0 or math.prod(samples.shape[1:]) != inputs:
        raise ExportError(f"the sample inputs are {samples.shape}, but a row has {inputs} values")
    rows = samples[:MAX_GIVEN_SAMPLES].reshape(-1, inputs).astype(np.float64)
    if not np.isfinite(rows).all():
        raise ExportError("the sample inputs hold NaN or infinity")
    return rows


def _normalisation(inputs: int, steps: Sequence[Step]) -> Pick:
    """What is done to the input before the first layer."""
    pick = Pick.of(np.arange(inputs))
    for step in steps:
        if not isinstance(step, Pick):
            break
        pick = pick.then(step)
    return pick


def _generate(layers: Sequence[Layer], normalisation: Pick, feed: Feed) -> Array:
    """Noise around the inputs' mean, of which we keep the rows whose outputs best answer a nudge.

    A row that saturates a softmax gives 0 and 1 whatever the weights are, and so proves nothing.
    """
    inputs = layers[0].weight.shape[-1]
    mean, deviation = np.zeros(inputs), np.ones(inputs)
    used = normalisation.scale != 0
    columns, scale = normalisation.columns[used], normalisation.scale[used]
    mean[columns], deviation[columns] = -normalisation.shift[used] / scale, 1 / scale

    random = np.random.default_rng(0)
    widest = max(inputs, *(len(layer.bias) for layer in layers))
    amplitudes = AMPLITUDES[:: 1 + (widest >> 16), None]  # fewer of very wide rows, for the memory
    noise, nudge = random.standard_normal((2, len(amplitudes), inputs)) * amplitudes
    rows = feed.rounded(mean + deviation * noise)
    outputs = forward(layers, rows)
    change = abs(forward(layers, rows + deviation * nudge / 100) - outputs)
    chosen: list[int] = []
    for _ in range(GENERATED_SAMPLES):  # the logarithm favours outputs that have not moved yet
        score = np.log(change[chosen].sum(axis=0) + change + 1e-6 * abs(outputs).max()).sum(axis=1)
        score[chosen] = -np.inf
        chosen.append(int(score.argmax()))
    return rows[chosen]
