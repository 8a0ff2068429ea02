"""Finds the state dict in a file from torch.save or safetensors, and runs no code from it."""

import contextlib
import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor

from exporter import ExportError, first_line

StateDict = Mapping[str, Tensor]
Keys = tuple[str, ...]  # that lead into a checkpoint
USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
MAX_DEPTH = 2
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


def load(path: Path, is_safetensors: bool) -> tuple[StateDict, list[str]]:
    """The state dict, and a note on what else the file holds."""
    saved = _safetensors(path) if is_safetensors else _pickle(path)
    if not isinstance(saved, Mapping | tuple | list):
        raise ExportError(f"it holds a {type(saved).__name__}, not a state dict")
    found = dict(_state_dicts(saved, ()))
    if not found:
        raise ExportError(f"there is no state dict among its keys, {list(_entries(saved))[:10]}")
    places = [keys for keys in found if keys and keys[-1] in USUAL_KEYS] or list(found)
    if len(places) > 1:
        names = [".".join(keys) for keys in places[:10]]
        raise ExportError(f"it holds the state dicts {names}; save the one that you need alone")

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


def _pickle(path: Path) -> object:
    try:
        with warnings.catch_warnings(), _bystanders_unread(), path.open("rb") as file:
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
