"""Reads --activation: one name for the hidden layers, or a list with one for each linear layer."""

import math

from model_file import ACTIVATIONS, DEFAULT_ALPHAS

from exporter import WrongCall
from exporter.builder import Function

NAMES = [*ACTIVATIONS, "softmax", "log_softmax"]


def parse_activations(text: str) -> list[Function]:
    return [_parse(item.strip()) for item in text.split(",")]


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


def for_each_layer(activations: list[Function], layers: int) -> list[Function]:
    if len(activations) == 1:
        return activations * (layers - 1) + [Function("none")]
    if len(activations) != layers:
        raise WrongCall(f"--activation lists {len(activations)} names for {layers} linear layers")
    return activations
