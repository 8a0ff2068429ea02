"""Works out in which order a state dict's layers run.

The order of its keys is that in which the layers were registered, or the alphabet's, and says
nothing of forward(). Two things do: each layer must take what the one before it gives, and names
that first differ in a number (fc2 and fc10) run in the order of those numbers.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from exporter import ExportError

MAX_ORDERS = 100
MAX_TRIALS = 5_000_000  # many square layers with unrelated names have too many orders to try
ADVICE = "export the live module, or ONNX"


@dataclass(frozen=True)
class Part:
    name: str
    inputs: int
    outputs: int
    is_norm: bool

    @property
    def numbers(self) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", self.name)]


def in_order(parts: Sequence[Part]) -> Sequence[Part]:
    orders = list(itertools.islice(_chains(parts), MAX_ORDERS))
    if not orders:
        shapes = ", ".join(f"{part.name!r} ({part.inputs} to {part.outputs})" for part in parts)
        raise ExportError(f"the layers form no single chain: {shapes}; {ADVICE}")
    if 1 < len(orders) < MAX_ORDERS:  # bn2 goes with fc2
        orders = [order for order in orders if _pairs_norms_by_number(order)] or orders
    if len(orders) > 1:
        first, second = (", ".join(repr(part.name) for part in order) for order in orders[:2])
        raise ExportError(
            f"the order of the layers is ambiguous: it may be {first} or {second}; {ADVICE}"
        )
    return orders[0]


def _numbered_before(first: Sequence[str], second: Sequence[str]) -> bool:
    for a, b in zip(first, second, strict=False):
        if a != b:
            return a.isdecimal() and b.isdecimal() and int(a) < int(b)
    return False


def _chains(parts: Sequence[Part]) -> Iterator[tuple[Part, ...]]:
    # Sets of parts are bit masks.
    names = [re.split(r"(\d+)", part.name) for part in parts]
    earlier = [
        sum(1 << i for i, other in enumerate(names) if _numbered_before(other, name))
        for name in names
    ]
    waiting: list[tuple[tuple[Part, ...], int]] = [((), 0)]  # a chain so far, and its parts
    for _ in range(MAX_TRIALS // len(parts)):
        if not waiting:
            return
        chain, used = waiting.pop()
        if len(chain) == len(parts):
            yield chain
        for i, part in enumerate(parts):
            if not used >> i & 1 and not earlier[i] & ~used and _may_follow(chain, part):
                waiting.append(((*chain, part), used | 1 << i))
    raise ExportError(f"the order of the layers is ambiguous; {ADVICE}")


def _may_follow(chain: Sequence[Part], part: Part) -> bool:
    if not chain:
        return True
    return chain[-1].outputs == part.inputs and not (chain[-1].is_norm and part.is_norm)


def _pairs_norms_by_number(order: Sequence[Part]) -> bool:
    return not order[0].is_norm and all(
        part.numbers and part.numbers == before.numbers
        for before, part in itertools.pairwise(order)
        if part.is_norm
    )


def norm_comes_first(linear: Part, norm: Part, following: Part | None) -> bool | None:
    """Whether a norm precedes its layer's activation, where an nn.Sequential's numbers tell.

    An activation has no weights, so it shows as a gap in them: 0, 1, 3 or 0, 2, 3.
    """

    def gap(first: Part, second: Part | None) -> int | None:
        if second is None:
            return None
        (parent, _, a), (other, _, b) = first.name.rpartition("."), second.name.rpartition(".")
        return int(b) - int(a) - 1 if parent == other and a.isdecimal() and b.isdecimal() else None

    before, after = gap(linear, norm), gap(norm, following)
    if before == 0 and after:
        return True
    return False if before and after == 0 else None
