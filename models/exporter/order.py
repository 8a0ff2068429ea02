"""Finds out in which order a state dict's layers run, of which its keys' order says nothing.

The rules for linear layers are in io/state_dict.cpp, so the `tensorf` command is asked for their
order. The norms are placed here, for `tensorf` has no --norm, and would refuse most of them.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from model_file import safetensors_bytes

from exporter import ExportError

ADVICE = "export the live module, or ONNX"


@dataclass(frozen=True)
class Part:
    name: str
    inputs: int
    outputs: int
    is_norm: bool
    has_bias: bool


def in_order(parts: Sequence[Part]) -> list[Part]:
    linears = [part for part in parts if not part.is_norm]
    if not linears:
        raise ExportError("the state dict has no linear layer")
    if len(linears) > 1:
        linears = _ask_tensorf(linears)
    order = list(linears)
    for norm in (part for part in parts if part.is_norm):
        place = _linears_before(norm, linears)
        at = order.index(linears[place - 1]) + 1 if place else 0
        if at < len(order) and order[at].is_norm:
            raise ExportError(f"{norm.name!r} and {order[at].name!r} fit the same place; {ADVICE}")
        order.insert(at, norm)
    return order


def _tensorf() -> str:
    """That of this source tree, or of this installation, or else any on the PATH."""
    top = Path(__file__).resolve().parents[2]
    folders = [
        os.environ.get("TENSORF_BUILD", top / "build"),
        top / "../../bin",
        *os.get_exec_path(),
    ]
    command = shutil.which("tensorf", path=os.pathsep.join(map(str, folders)))
    if command is None:
        raise ExportError("a state dict needs the tensorf command; run make, or put it on the PATH")
    return command


def _ask_tensorf(linears: Sequence[Part]) -> list[Part]:
    by_weight = {f"{part.name}.weight": part for part in linears}
    shapes = {key: [p.outputs, p.inputs] for key, p in by_weight.items()}
    shapes |= {f"{part.name}.bias": [part.outputs] for part in linears if part.has_bias}
    zeros = {key: np.zeros(shape, np.float32) for key, shape in shapes.items()}
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(safetensors_bytes(zeros, {}))
        words = [_tensorf(), "info", file.name, "--activation", "none", "--json"]
        run = subprocess.run(words, capture_output=True, encoding="utf-8")
    if run.returncode != 0:
        raise ExportError(run.stderr.rpartition(f"{file.name}: ")[2].strip() or "tensorf failed")
    return [by_weight[layer["tensors"][0]] for layer in json.loads(run.stdout)["layers"]]


def _linears_before(norm: Part, linears: Sequence[Part]) -> int:
    """Each clue narrows the places that those before it leave."""
    widths = [linears[0].inputs, *(linear.outputs for linear in linears)]
    steps = [(i, step) for i, linear in enumerate(linears) if (step := _step(linear, norm))]
    parent, numbers = norm.name[: norm.name.rfind(".") + 1], re.findall(r"\d+", norm.name)

    def follows_its_sequential(place: int) -> bool:
        return all((place > i) == (step > 0) for i, step in steps)

    def touches_its_module(place: int) -> bool:
        return any(x.name.startswith(parent) for x in linears[max(place - 1, 0) : place + 1])

    def follows_its_number(place: int) -> bool:  # bn2 goes with fc2
        return bool(place and numbers) and re.findall(r"\d+", linears[place - 1].name) == numbers

    places = [place for place, width in enumerate(widths) if width == norm.inputs]
    for clue in follows_its_sequential, touches_its_module, follows_its_number:
        places = list(filter(clue, places)) or places
    if len(places) != 1:
        raise ExportError(f"the names and shapes give {norm.name!r} no one place; {ADVICE}")
    return places[0]


def _step(first: Part, second: Part) -> int | None:
    """How far the second stands behind the first, if one nn.Sequential holds both."""
    for a, b in zip(first.name.split("."), second.name.split("."), strict=False):
        if a != b:
            return int(b) - int(a) if a.isdecimal() and b.isdecimal() else None
    return None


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
