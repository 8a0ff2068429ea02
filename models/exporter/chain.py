"""Cuts a graph into a row of steps.

A cut is a node that every path from the input to the output passes. Between two cuts there is
usually one node, which is a step already. But exporters also spell GELU or LayerNorm out in
arithmetic, each in its own way:

    x ─┬─> / √2 ─> erf ─> + 1 ─┬─> * ─> * 0.5
       └───────────────────────┘

Such a formula is recognised by what it computes, on values from the tiniest to the largest, so
its spelling does not matter. Read builder.py next.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from model_file import ACTIVATIONS, DEFAULT_ALPHAS, MAX_WIDTH, Array

from exporter import ExportError
from exporter.builder import Clip, Function, Linear, Pick, Step
from exporter.graph import Node

MAX_FORMULA_CUTS = 8  # a spelt-out LayerNorm passes two, and a softmax three
FORMULA_TOLERANCE = 1e-5  # above the rounding of constants, below the 5e-4 between the two GELUs
ORDINARY_ROWS = 32
MAGNITUDES = 10.0 ** np.arange(-9, 30, 0.5)  # small ones show an epsilon, large ones a clip
LARGEST = float(np.finfo(np.float32).max)  # as a bound, it is ONNX's way to say that there is none


def steps_to(output: Node) -> tuple[int, list[Step]]:
    """The width of the input, and the steps that lead from it to the output."""
    nodes = _ancestors(output)
    if (width := max(node.width for node in nodes)) > MAX_WIDTH:
        raise ExportError(f"a layer has {width:,} values; the limit is {MAX_WIDTH:,}")
    cuts = _cuts(nodes)
    found: list[tuple[int, list[Step]]] = []  # the cut that each stretch starts at, and its steps
    at = 0
    while at < len(cuts) - 1:
        # The formula may have begun in the stretch before, as log(softmax(x)) does.
        starts = [at, found[-1][0]] if found else [at]
        ends = range(at + 1, min(at + 1 + MAX_FORMULA_CUTS, len(cuts)))
        # A clip comes last, for it takes more layers than a formula that it is a part of.
        for recognise, start, end in itertools.product([_as_function, _as_clip], starts, ends):
            steps = recognise(nodes[cuts[start] : cuts[end] + 1])
            if steps is not None:
                break
        else:
            raise _refusal(nodes[cuts[at] + 1 : cuts[at + 1] + 1])
        if start != at:
            found.pop()
        found.append((start, steps))
        at = end
    return nodes[0].width, [step for _, steps in found for step in steps]


def _ancestors(output: Node) -> list[Node]:
    """Every node that the output depends on, each after its inputs."""
    seen, waiting = {output}, [output]
    while waiting:
        new = set(waiting.pop().inputs) - seen
        seen |= new
        waiting += new
    return sorted(seen, key=lambda node: node.serial)


def _cuts(nodes: Sequence[Node]) -> list[int]:
    """The places of the nodes that no edge jumps over."""
    cuts = []
    earliest = nodes[-1].serial  # of the inputs of all later nodes
    for place, node in reversed(list(enumerate(nodes))):
        if earliest >= node.serial:
            cuts.append(place)
        earliest = min([earliest, *(source.serial for source in node.inputs)])
    return cuts[::-1]


def _as_function(stretch: Sequence[Node]) -> list[Step] | None:
    """The steps from the first node of a stretch to its last, if there are any."""
    first, *formula = stretch
    if len(formula) == 1 and isinstance(formula[0].compute, Step):
        return [formula[0].compute]
    if not _keeps_columns(stretch):
        return None
    x = _probes(first.width)
    y = _compute(stretch, x)
    for function in _candidates(formula):
        if pick := _fit(function(x), y):
            return [pick] if function.name == "none" else [function, pick]
    return None


def _as_clip(stretch: Sequence[Node]) -> list[Step] | None:
    if not _keeps_columns(stretch):
        return None
    width = stretch[0].width
    low, high = _compute(stretch, np.outer([-LARGEST, LARGEST], np.ones(width)))
    low, high = np.where(low > -LARGEST, low, -np.inf), np.where(high < LARGEST, high, np.inf)
    clip, x = Clip(low, high, stretch[-1].origin), _probes(width)
    return [clip] if (low <= high).all() and np.array_equal(clip(x), _compute(stretch, x)) else None


def _keeps_columns(stretch: Sequence[Node]) -> bool:
    mixes = any(isinstance(node.compute, Linear) for node in stretch[1:])
    return stretch[-1].width == stretch[0].width and not mixes


def _probes(width: int) -> Array:
    magnitudes = np.concatenate([np.full(ORDINARY_ROWS, 2.0), MAGNITUDES, -MAGNITUDES])
    noise = np.random.default_rng(0).standard_normal((ORDINARY_ROWS + len(MAGNITUDES), width))
    return np.concatenate([noise, noise[ORDINARY_ROWS:]]) * magnitudes[:, None]


def _compute(stretch: Sequence[Node], x: Array) -> Array:
    values = {stretch[0]: x}
    for node in stretch[1:]:
        values[node] = node.compute(*(values[source] for source in node.inputs))
    return values[stretch[-1]]


def _candidates(formula: Sequence[Node]) -> Iterator[Function]:
    numbers = sorted({number for node in formula for number in node.numbers})
    for name in [*ACTIVATIONS, "softmax", "log_softmax"]:
        for alpha in [1.0, *numbers] if name in DEFAULT_ALPHAS else [0.0]:
            yield Function(name, alpha)
    yield from (Function("layer_norm", epsilon) for epsilon in [*numbers, 0.0] if epsilon >= 0)


def _fit(x: Array, y: Array) -> Pick | None:
    """A scale and a shift for each column that turn x into y, if there are any."""
    u, v = x[:ORDINARY_ROWS], y[:ORDINARY_ROWS]
    scale = ((u - u.mean(axis=0)) * v).mean(axis=0) / u.var(axis=0)
    shift = (v - u * scale).mean(axis=0)
    # Without the fit's own rounding error, a scale of 1 and a shift of 0 need no layer.
    scale, shift = (np.where(abs(a - a.round()) < 1e-7, a.round(), a) for a in (scale, shift))
    allowed = FORMULA_TOLERANCE * (abs(scale) * np.maximum(abs(x), 1) + abs(shift))
    overflowed = ~np.isfinite(y) & (np.arange(len(y)) >= ORDINARY_ROWS)[:, None]
    if (overflowed | (abs(x * scale + shift - y) <= allowed)).all():
        return Pick(np.arange(len(scale)), scale, shift)
    return None


def _refusal(formula: Sequence[Node]) -> ExportError:
    if any(isinstance(node.compute, Linear) for node in formula):
        return ExportError(
            f"{formula[-1].origin} joins two paths, as a skip connection or a gate does, "
            "but tensorf runs one chain of layers"
        )
    *parts, last = dict.fromkeys(node.origin for node in formula)
    if not parts:
        return ExportError(f"{last} is not a layer that tensorf has")
    return ExportError(f"{', '.join(parts)} and {last} make no layer that tensorf has")
