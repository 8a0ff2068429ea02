"""Reads --activation: one name for the hidden layers, or a list with one for each linear layer."""

import math

from model_file import ACTIVATIONS, DEFAULT_ALPHAS

from exporter import WrongCall
from exporter.builder import Function

NAMES = [*ACTIVATIONS, "softmax", "log_softmax"]
Activations = Function | list[Function]


def parse_activations(text: str) -> Activations:
    """A comma at the end makes a list of one, for a network of one layer."""
    if "," in text:
        return [_parse(item.strip()) for item in text.strip().removesuffix(",").split(",")]
    function = _parse(text.strip())
    if function.name not in ACTIVATIONS:
        raise WrongCall(
            f"{function.name} alone would follow the hidden layers; "
            f"give one name for each linear layer, such as relu,{function.name}"
        )
    return function


def _parse(item: str) -> Function:
    name, colon, parameter = item.partition(":")
    name = name.lower()
    if name not in NAMES:
        raise WrongCall(f"unknown activation {item!r}; there are {', '.join(NAMES)}")
    if not colon:
        return Function(name, DEFAULT_ALPHAS.get(name, 0.0))
    if name not in DEFAULT_ALPHAS:
        raise WrongCall(f"{name} takes no parameter")
    try:
        alpha = float(parameter)
    except ValueError:
        alpha = math.nan
    if not math.isfinite(alpha):
        raise WrongCall(f"the parameter of {name} must be a number, not {parameter!r}")
    return Function(name, alpha)


def for_each_layer(activations: Activations, layers: int) -> list[Function]:
    if isinstance(activations, Function):
        if layers == 1 and activations.name == "sigmoid":
            raise WrongCall("there is no hidden layer; 'sigmoid,' with a comma follows the last")
        return [activations] * (layers - 1) + [Function("none")]
    if len(activations) != layers:
        raise WrongCall(f"--activation lists {len(activations)} names for {layers} linear layers")
    return activations
