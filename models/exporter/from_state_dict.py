"""Reads a state dict, and makes of it the nn.Sequential that the user says it belongs to."""

import functools
import pickle
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from model_file import MAX_LAYERS
from torch import Tensor, nn

from exporter import ExportError, WrongCall, first_line
from exporter.activations import Activations, for_each_layer
from exporter.builder import Function
from exporter.check import Source
from exporter.from_torch import read_module
from exporter.order import ADVICE, Part, in_order, norm_comes_first

CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
WRAPPER_PREFIXES = re.compile(r"^((module|_orig_mod)\.)+")
MODULES: dict[str, Callable[..., nn.Module]] = {
    "none": nn.Identity,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "gelu_tanh": functools.partial(nn.GELU, "tanh"),
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softmax": functools.partial(nn.Softmax, -1),
    "log_softmax": functools.partial(nn.LogSoftmax, -1),
}


def read_state_dict(
    path: Path, is_safetensors: bool, activations: Activations | None, norm: str | None
) -> Source:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in _unpack(_safetensors(path) if is_safetensors else _pickle(path)).items():
        name, _, role = WRAPPER_PREFIXES.sub("", key).rpartition(".")
        if groups.setdefault(name, {}).setdefault(role, tensor) is not tensor:
            raise ExportError(f"{key!r} is there twice, under different prefixes")
    if len(groups) > 2 * MAX_LAYERS:
        raise ExportError(f"there are {len(groups):,} layers; the limit is {MAX_LAYERS:,}")
    modules = dict(_layer(name, tensors) for name, tensors in groups.items())
    parts = in_order(list(modules))
    if all(part.is_norm for part in parts):
        raise ExportError("the state dict has no linear layer")
    if activations is None:
        raise WrongCall(
            "a state dict does not name its activation; give --activation, such as relu"
        )

    network = _assemble(parts, modules, activations, norm)
    source = read_module(network, torch.zeros(1, parts[0].inputs))
    notes = [
        "read as " + ", ".join(part.name or "one layer" for part in parts),
        "a state dict holds no forward(), so the self-check proves the file, "
        "but not that the activations and this order are right",
    ]
    if any(part.is_norm for part in parts):
        notes.append(
            "each norm has PyTorch's default epsilon, 1e-5, "
            "and one without running statistics is read as LayerNorm"
        )
    return replace(source, examples=None, notes=notes)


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
        with warnings.catch_warnings(), path.open("rb") as file:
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


def _is_state_dict(value: object) -> bool:
    return (
        isinstance(value, Mapping)
        and len(value) > 0
        and all(isinstance(key, str) and isinstance(x, Tensor) for key, x in value.items())
    )


def _unpack(saved: object) -> Mapping[str, Tensor]:
    """A checkpoint holds the state dict beside the epoch, the optimiser and so on."""
    if not isinstance(saved, Mapping):
        raise ExportError(f"it holds a {type(saved).__name__}, not a state dict")
    if _is_state_dict(saved):
        return saved
    inside = [key for key, value in saved.items() if _is_state_dict(value)]
    inside = [key for key in inside if key in CHECKPOINT_KEYS] or inside
    if not inside:
        raise ExportError(f"there is no state dict among its keys, {list(saved)[:10]}")
    if len(inside) > 1:
        raise ExportError(f"it holds the state dicts {inside}; save the one that you need alone")
    return saved[inside[0]]


def _layer(name: str, tensors: dict[str, Tensor]) -> tuple[Part, nn.Module]:
    shapes = {role: tuple(tensor.shape) for role, tensor in tensors.items()}
    shapes.pop("num_batches_tracked", None)
    module: nn.Module
    match shapes:
        case {"weight": (outputs, inputs)} if inputs and outputs:
            module = nn.Linear(inputs, outputs, bias="bias" in shapes)
        case {"running_mean": (inputs,)} if inputs:
            module, outputs = nn.BatchNorm1d(inputs, affine="weight" in shapes), inputs
        case {"weight": (inputs,), "bias": _} if inputs:
            module, outputs = nn.LayerNorm(inputs), inputs
        case _:
            module, inputs, outputs = nn.Identity(), 0, 0

    state = module.state_dict()
    state.pop("num_batches_tracked", None)
    for role in [*shapes, *state]:
        key = f"{name}.{role}".lstrip(".")
        if role not in shapes:
            raise ExportError(f"{key!r} is missing")
        if role not in state or state[role].shape != shapes[role]:
            raise ExportError(
                f"{key!r}, of shape {shapes[role]}, fits no Linear, BatchNorm1d or LayerNorm; "
                f"if the network is a chain of layers, {ADVICE}"
            )
        if not tensors[role].is_floating_point():
            raise ExportError(f"{key!r} holds {tensors[role].dtype}, not floating-point numbers")
        state[role].copy_(tensors[role].detach())
    return Part(name, inputs, outputs, not isinstance(module, nn.Linear), "bias" in shapes), module


def _assemble(
    parts: Sequence[Part],
    modules: Mapping[Part, nn.Module],
    activations: Activations,
    norm: str | None,
) -> nn.Sequential:
    remaining = iter(for_each_layer(activations, sum(not part.is_norm for part in parts)))
    network = nn.Sequential()
    activation = Function("none")  # of the last linear layer
    for index, part in enumerate(parts):
        if not part.is_norm:
            activation = next(remaining)
            takes_alpha = activation.name in ("leaky_relu", "elu")
            network.append(modules[part])
            network.append(MODULES[activation.name](*[activation.parameter] * takes_alpha))
        elif activation.name != "none" and _precedes_activation(parts, index, norm):
            network.insert(len(network) - 1, modules[part])
        else:
            network.append(modules[part])
    return network


def _precedes_activation(parts: Sequence[Part], index: int, norm: str | None) -> bool:
    if norm is not None:
        return norm == "before"
    following = parts[index + 1] if index + 1 < len(parts) else None
    first = norm_comes_first(parts[index - 1], parts[index], following)
    if first is None:
        raise WrongCall(
            f"the state dict does not say whether {parts[index].name!r} comes before or after "
            "the activation; give --norm before or --norm after"
        )
    return first
