"""Works out in which order a state dict's layers run.

The order of its keys is that in which the layers were registered, or the alphabet's, and says
nothing of forward(). Two things do: each layer must take what the one before it gives, and names
that differ only in their numbers (fc2 and fc10) run in the order of those numbers.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from exporter import ExportError

MAX_STEPS = 100_000  # many square layers with unrelated names have too many orders to try
ADVICE = "export the live module, or ONNX"


@dataclass(frozen=True)
class Part:
    name: str
    inputs: int
    outputs: int
    is_norm: bool

    @property
    def family(self) -> str:
        return re.sub(r"[._]?\d+", "", self.name).strip(".")

    @property
    def numbers(self) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", self.name)]


def in_order(parts: Sequence[Part]) -> Sequence[Part]:
    orders = list(itertools.islice(_chains(parts), 100))
    if not orders:
        shapes = ", ".join(f"{part.name!r} ({part.inputs} to {part.outputs})" for part in parts)
        raise ExportError(f"the layers form no single chain: {shapes}; {ADVICE}")
    if 1 < len(orders) < 100:  # bn2 goes with fc2
        orders = [order for order in orders if _pairs_norms_by_number(order)] or orders
    if len(orders) > 1:
        first, second = (", ".join(repr(part.name) for part in order) for order in orders[:2])
        raise ExportError(
            f"the order of the layers is ambiguous: it may be {first} or {second}; {ADVICE}"
        )
    return orders[0]


def _chains(parts: Sequence[Part]) -> Iterator[tuple[Part, ...]]:
    families: dict[tuple[str, tuple[int, ...]], list[Part]] = {}
    by_number = sorted(parts, key=lambda part: part.numbers)
    for part in by_number:
        # Two names with the same numbers, such as 1.a and a.1, give no order.
        family = families.setdefault((part.family, ()), [])
        if family and family[-1].numbers == part.numbers:
            family = families.setdefault((part.name, tuple(part.numbers)), [])
        family.append(part)

    # A chain so far, and how many of each family it has used.
    waiting: list[tuple[tuple[Part, ...], tuple[int, ...]]] = [((), (0,) * len(families))]
    for _ in range(MAX_STEPS):
        if not waiting:
            return
        chain, used = waiting.pop()
        if len(chain) == len(parts):
            yield chain
        for index, family in enumerate(families.values()):
            if used[index] < len(family) and _may_follow(chain, family[used[index]]):
                counts = (*used[:index], used[index] + 1, *used[index + 1 :])
                waiting.append(((*chain, family[used[index]]), counts))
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
