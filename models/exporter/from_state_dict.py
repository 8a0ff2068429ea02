"""Makes of a state dict the nn.Sequential that the user says it belongs to."""

import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from model_file import DEFAULT_ALPHAS, MAX_LAYERS
from torch import Tensor, nn

from exporter import ExportError, WrongCall, checkpoint
from exporter.activations import Activations, for_each_layer
from exporter.builder import Function
from exporter.check import Source
from exporter.from_torch import read_module
from exporter.order import ADVICE, Part, in_order, norm_comes_first

WRAPPER_PREFIXES = re.compile(r"^((module|_orig_mod)\.)+")
# These run side by side, even if their shapes happen to let one follow the other.
ACTOR, CRITIC = {"actor", "policy", "pi", "action"}, {"critic", "value", "vf"}
# The functions that torch.nn has under no such name, or only with an argument.
MODULES: dict[str, Callable[..., nn.Module]] = {
    "none": nn.Identity,
    "gelu_tanh": functools.partial(nn.GELU, "tanh"),
    "softmax": functools.partial(nn.Softmax, -1),
    "log_softmax": functools.partial(nn.LogSoftmax, -1),
}


def read_state_dict(
    saved: object, names: Sequence[str], activations: Activations | None, norm: str | None
) -> Source:
    """Of the modules with these names, one after another. Without any, of all that it holds."""
    if names:
        states, notes = checkpoint.chosen(saved, names)
    else:
        state, notes = checkpoint.only(saved)
        states = [state]
    try:
        modules = layers_of(states)
        if not names:
            _require_one_role(list(modules))
    except ExportError as error:
        raise ExportError(f"{error}{checkpoint.advice(saved)}") from error
    if activations is None:
        raise WrongCall(
            "a state dict does not name its activation; give --activation, such as relu"
        )

    parts = list(modules)
    source = read_module(assemble(modules, activations, norm), torch.zeros(1, parts[0].inputs))
    notes += [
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


def layers_of(states: Sequence[checkpoint.StateDict]) -> dict[Part, nn.Module]:
    """In the order in which they run."""
    modules: dict[Part, nn.Module] = {}
    for state in states:
        layers = _layers(state)
        parts = in_order(list(layers)) if len(layers) > 1 else layers
        modules |= {part: layers[part] for part in parts}
    if all(part.is_norm for part in modules):
        raise ExportError("the state dict has no linear layer")
    return modules


def _layers(state: checkpoint.StateDict) -> dict[Part, nn.Module]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in state.items():
        name, _, role = WRAPPER_PREFIXES.sub("", key).rpartition(".")
        if groups.setdefault(name, {}).setdefault(role, tensor) is not tensor:
            raise ExportError(f"{key!r} is there twice, under different prefixes")
    if len(groups) > 2 * MAX_LAYERS:
        raise ExportError(f"there are {len(groups):,} layers; the limit is {MAX_LAYERS:,}")
    return dict(_layer(name, tensors) for name, tensors in groups.items())


def _require_one_role(parts: Sequence[Part]) -> None:
    words = [set(re.findall("[a-z]+", part.name.lower())) for part in parts]
    if any(x & ACTOR and not x & CRITIC for x in words) and any(x & CRITIC for x in words):
        raise ExportError("by their names, its layers belong to an actor and a critic")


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


def _module_of(function: Function) -> nn.Module:
    by_name = {name.lower(): kind for name, kind in vars(nn).items() if isinstance(kind, type)}
    kind = MODULES.get(function.name) or by_name.get(function.name.replace("_", ""))
    if kind is None:
        raise ExportError(f"torch.nn has no {function.name}; pass your own module to export()")
    return kind(function.parameter) if function.name in DEFAULT_ALPHAS else kind()


def assemble(
    modules: Mapping[Part, nn.Module], activations: Activations, norm: str | None
) -> nn.Sequential:
    parts = list(modules)
    for before, after in itertools.pairwise(parts):
        if before.outputs != after.inputs:
            raise ExportError(
                f"{before.name!r} gives {before.outputs} values, "
                f"but {after.name!r} takes {after.inputs}"
            )
    remaining = iter(for_each_layer(activations, sum(not part.is_norm for part in parts)))
    network = nn.Sequential()
    activation = Function("none")  # of the last linear layer
    for index, part in enumerate(parts):
        if not part.is_norm:
            activation = next(remaining)
            network.append(modules[part])
            network.append(_module_of(activation))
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
