"""Finds the state dicts in a file from torch.save or safetensors, and runs no code from it."""

import contextlib
import pickle
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from exporter import ExportError, WrongCall, first_line

StateDict = Mapping[str, Tensor]
Keys = tuple[str, ...]  # that lead into a checkpoint
USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
MAX_DEPTH = 2
WRAPPERS = re.compile(r"(?<![^.])((module|_orig_mod)\.)+")
# What training scripts save beside the weights, and weights_only refuses: a loss that NumPy
# averaged, the command line's options. Each is loaded as an _Unread.
BYSTANDERS = [
    *(f"numpy.{c}.multiarray.{f}" for c in ("core", "_core") for f in ("scalar", "_reconstruct")),
    *"numpy.dtype numpy.ndarray argparse.Namespace pathlib.PosixPath pathlib.WindowsPath".split(),
]


class _Unread:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def load(path: Path, is_safetensors: bool) -> object:
    if is_safetensors:
        return _safetensors(path)
    with path.open("rb") as file:
        return unpickle(file)


def _all_state_dicts(saved: object) -> dict[Keys, StateDict]:
    if not isinstance(saved, Mapping | tuple | list):
        raise ExportError(f"it holds a {type(saved).__name__}, not a state dict")
    found = dict(_state_dicts(saved, ()))
    if not found:
        raise ExportError(f"there is no state dict among its keys, {list(_entries(saved))[:10]}")
    return found


def _tensors(saved: object) -> dict[str, Tensor]:
    """By their whole names: the keys that lead to their state dict, then their own."""
    found = _all_state_dicts(saved)
    return {".".join([*keys, key]): x for keys in found for key, x in found[keys].items()}


def _modules(keys: Iterable[str]) -> list[str]:
    """For messages: without the numbers of a Sequential's layers."""
    names = (re.sub(r"(\.\d+)?\.[^.]*$", "", WRAPPERS.sub("", key)) for key in keys)
    return list(dict.fromkeys(names))[:20]


def advice(saved: object) -> str:
    """How to choose among the modules, for the end of a message. Empty if there is only one."""
    names = _modules(_tensors(saved))
    return f"; --network NAME[,NAME...] picks and orders modules of {names}" if names[1:] else ""


def chosen(saved: object, names: Sequence[str]) -> tuple[list[StateDict], list[str]]:
    """The tensors under each name, and a note on the others."""
    left = _tensors(saved)
    states: list[StateDict] = []
    for name in names:
        prefix = WRAPPERS.sub("", f"{name}.")
        keys = [key for key in left if WRAPPERS.sub("", key).startswith(prefix)]
        # A policy keeps the width of its noise beside the network that gives the mean.
        keys = [key for key in keys if not re.search(r"log_?std$", key)]
        if not keys:
            raise WrongCall(f"no weights are under {name!r}, or left there{advice(saved)}")
        states.append({key: left.pop(key) for key in keys})
    return states, [f"the file also holds {_modules(left)}, unused"] if left else []


def only(saved: object) -> tuple[StateDict, list[str]]:
    """The state dict, and a note on what else the file holds."""
    found = _all_state_dicts(saved)
    places = [keys for keys in found if keys and keys[-1] in USUAL_KEYS] or list(found)
    if len(places) > 1:
        names = [".".join(keys) for keys in places[:10]]
        raise ExportError(f"it holds the state dicts {names}; choose one with --network")

    others = []  # a mean or a scale among them may be a part of the network
    for step in places[0]:
        others += [key for key in _entries(saved) if key != step]
        saved = _entries(saved)[step]
    state = found[places[0]]
    for key in _entries(saved).keys() - state:
        if key.rpartition(".")[2] in ("weight", "bias"):
            raise ExportError(f"{key!r} is no tensor")
        others.append(key)
    return state, [f"the checkpoint also holds {sorted(others)[:20]}, unused"] if others else []


def _safetensors(path: Path) -> object:
    import safetensors

    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {key: file.get_tensor(key) for key in file.keys()}
    except Exception as error:
        raise ExportError(f"this safetensors file is damaged: {first_line(error)}") from error
    if "tensorf.version" in metadata:
        raise ExportError("this is a tensorf model already")
    return tensors


def unpickle(file: IO[bytes]) -> object:
    try:
        with warnings.catch_warnings(), _bystanders_unread():
            warnings.simplefilter("ignore")
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if "TorchScript" in str(error):
            raise ExportError(
                "this is a TorchScript program; pass what torch.jit.load returns to export()"
            ) from error
        found = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and found:
            raise ExportError(
                f"it holds a pickled {found[1]}, and loading that could run any code; "
                "save model.state_dict() alone, or pass the live module to export()"
            ) from error
        raise ExportError("it is damaged or cut short, or torch.save did not write it") from error


def _bystanders_unread() -> contextlib.AbstractContextManager[object]:
    if torch.__version__ < "2.6":  # which first lets a class stand in for another
        return contextlib.nullcontext()
    return torch.serialization.safe_globals([(_Unread, name) for name in BYSTANDERS])


def _entries(value: object) -> dict[str, object]:
    if isinstance(value, Mapping):
        return {str(key): x for key, x in value.items()}
    return {str(i): x for i, x in enumerate(value)} if isinstance(value, tuple | list) else {}


def _state_dicts(value: object, keys: Keys) -> Iterator[tuple[Keys, StateDict]]:
    """A file of tensors alone is one. Inside a checkpoint, one is known by its weights."""
    entries = _entries(value)
    tensors = {key: x for key, x in entries.items() if isinstance(x, Tensor)}
    is_bare = not keys and len(tensors) == len(entries) > 0
    if is_bare or any(key.rpartition(".")[2] == "weight" for key in tensors):
        yield keys, tensors
    if len(keys) < MAX_DEPTH:
        for key, x in entries.items():
            yield from _state_dicts(x, (*keys, key))
