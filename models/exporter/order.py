"""Works out in which order a state dict's layers run.

The order of its keys is that in which the layers were registered, or the alphabet's, and says
nothing of forward(). Two things do: each layer must take what the one before it gives, and names
that first differ in a number (fc2 and fc10) run in the order of those numbers.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from exporter import ExportError

MAX_ORDERS = 100
MAX_TRIALS = 5_000_000  # many square layers with unrelated names have too many orders to try
ADVICE = "export the live module, or ONNX"
ADVICE_ON_ORDER = (
    "start the tensors' names with numbers that give the order, as in 0.encoder.weight and "
    "1.decoder.weight, or export the live module"
)


@dataclass(frozen=True)
class Part:
    name: str
    inputs: int
    outputs: int
    is_norm: bool
    has_bias: bool

    @functools.cached_property
    def pieces(self) -> list[str]:
        return re.split(r"(\d+)", self.name)

    @property
    def numbers(self) -> list[int]:
        return [int(digits) for digits in self.pieces[1::2]]


def in_order(parts: Sequence[Part]) -> Sequence[Part]:
    orders = list(itertools.islice(_chains(parts, by_number=True), MAX_ORDERS))
    # Without biases to tell, a chain against the numbers may be one of transposed weights.
    if not orders and all(part.has_bias or part.is_norm for part in parts):
        orders = list(itertools.islice(_chains(parts, by_number=False), MAX_ORDERS))
    if not orders:
        shapes = ", ".join(f"{part.name!r} ({part.inputs} to {part.outputs})" for part in parts)
        raise ExportError(f"the layers form no single chain: {shapes}; {ADVICE}")
    if 1 < len(orders) < MAX_ORDERS:  # bn2 goes with fc2
        orders = [order for order in orders if _pairs_norms_by_number(order)] or orders
    orders += _rotations(orders[0])
    if len(orders) > 1:
        first, second = (", ".join(repr(part.name) for part in order) for order in orders[:2])
        raise ExportError(
            f"the order of the layers is ambiguous: it may be {first} or {second}; "
            + ADVICE_ON_ORDER
        )
    return orders[0]


def _rotations(order: tuple[Part, ...]) -> Iterator[tuple[Part, ...]]:
    """A chain that ends as wide as it starts is a ring, which may open where no numbers hold it.

    An autoencoder's enc1, enc2, dec2, dec1 would otherwise be read from dec1 on.
    """
    if order[0].inputs == order[-1].outputs:
        linears = [index for index, part in enumerate(order) if not part.is_norm]
        for before, index in itertools.pairwise(linears):
            if not _numbered_before(order[before], order[index]):
                yield order[index:] + order[:index]


def _numbered_before(first: Part, second: Part) -> bool:
    for a, b in zip(first.pieces, second.pieces, strict=False):
        if a != b:
            return a.isdecimal() and b.isdecimal() and int(a) < int(b)
    return False


def _chains(parts: Sequence[Part], by_number: bool) -> Iterator[tuple[Part, ...]]:
    # Sets of parts are bit masks.
    earlier = [
        sum(1 << i for i, other in enumerate(parts) if by_number and _numbered_before(other, part))
        for part in parts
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
    raise ExportError(f"the order of the layers is ambiguous; {ADVICE_ON_ORDER}")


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

    An activation has no weights, so it shows as a gap in them: 0, 1, 3 or 0, 2, 3. The norm must
    touch a linear layer on exactly one side, as in io/state_dict.cpp.
    """

    def gap(first: Part, second: Part | None) -> int | None:
        if second is None:
            return None
        (parent, _, a), (other, _, b) = first.name.rpartition("."), second.name.rpartition(".")
        return int(b) - int(a) - 1 if parent == other and a.isdecimal() and b.isdecimal() else None

    before, after = gap(linear, norm), gap(norm, following)
    return before == 0 if (before == 0) != (after == 0) else None
