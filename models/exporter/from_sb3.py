"""Reads the zip archive that Stable-Baselines3 saves, as the policy that predict() runs.

The archive has a state dict, policy.pth, and the settings in JSON. Classes and spaces are pickled
there, but also described in words. Only the words are read, so no code runs.
"""

import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from model_file import ACTIVATIONS, DEFAULT_ALPHAS
from torch import Tensor, nn

from exporter import ExportError, WrongCall, checkpoint, first_line
from exporter.activations import Activations
from exporter.builder import Function
from exporter.check import Source
from exporter.from_state_dict import assemble, layers_of, read_state_dict
from exporter.from_torch import read_module

Settings = Mapping[str, Any]
BY_HAND = "name its modules and their activations with --network and --activation"


@dataclass(frozen=True)
class Family:
    actor: Sequence[str]  # its modules, in order; those that have no layers are absent
    critic: Sequence[str]
    activation: str  # unless the settings name another
    squashes: bool = False  # with a tanh at the end


ON_POLICY = Family(
    ["mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"],
    ["mlp_extractor.shared_net", "mlp_extractor.value_net", "value_net"],
    "tanh",
)
SAC = Family(["actor.latent_pi", "actor.mu"], [], "relu", squashes=True)
FAMILIES = {  # by the module of the policy's class
    "stable_baselines3.common.policies": ON_POLICY,  # PPO and A2C
    "stable_baselines3.dqn.policies": Family(["q_net.q_net"], [], "relu"),
    "stable_baselines3.sac.policies": SAC,
    "stable_baselines3.td3.policies": Family(["actor.mu"], [], "relu", squashes=True),  # and DDPG
}


def read_sb3(
    path: Path, names: Sequence[str], activations: Activations | None, norm: str | None
) -> Source:
    settings, state = _unpack(path)
    if list(names) not in ([], ["actor"], ["critic"]):
        return read_state_dict(state, names, activations, norm)
    try:
        return _read_policy(settings, state, "critic" in names, activations)
    except (KeyError, TypeError, AttributeError) as error:
        raise ExportError(f"its settings are incomplete ({error!r}); {BY_HAND}") from error


def _unpack(path: Path) -> tuple[Settings, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            settings, weights = json.loads(archive.read("data")), archive.read("policy.pth")
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ExportError(f"this Stable-Baselines3 file is damaged: {first_line(error)}") from error
    return settings, checkpoint.unpickle(io.BytesIO(weights))


def _read_policy(
    settings: Settings, state: checkpoint.StateDict, critic: bool, given: Activations | None
) -> Source:
    home, options = settings["policy_class"]["__module__"], settings.get("policy_kwargs") or {}
    if home not in FAMILIES:
        raise ExportError(f"its policy is from {home!r}, whose forward() we do not know; {BY_HAND}")
    family = FAMILIES[home]
    if critic and not family.critic:
        raise WrongCall(f"it has no one critic{checkpoint.advice(state)}")
    hidden = _activation(options, family)
    if given not in (None, hidden):
        raise WrongCall(
            f"the file says that its activation is {hidden.name}; leave out --activation"
        )
    notes = _notes_on_inputs(settings, options, state)

    names = family.critic if critic else family.actor
    present = [name for name in names if any(key.startswith(f"{name}.") for key in state)]
    modules = layers_of(checkpoint.chosen(state, present)[0])
    network = assemble(modules, hidden, None)
    if critic:
        notes.append("the output is the critic's value")
    elif _class_of(settings["action_space"][":type:"]) == "Box":
        network.extend(_ending(settings, options, family))
        notes.append("the outputs are the actions of predict(deterministic=True)")
    else:
        notes.append("the outputs are the actions' scores, of which predict() takes the largest")
    source = read_module(network, torch.zeros(1, next(iter(modules)).inputs))
    return replace(source, examples=None, notes=notes)


def _class_of(words: str) -> str:
    """Tanh, for "<class 'torch.nn.modules.activation.Tanh'>"."""
    return words.removesuffix("'>").rpartition(".")[2]


def _activation(options: Settings, family: Family) -> Function:
    words = options.get("activation_fn")
    if words is None:
        return Function(family.activation)
    name = _class_of(words).lower().replace("leaky", "leaky_").replace("identity", "none")
    if not words.startswith("<class 'torch.nn.") or name not in ACTIVATIONS:
        raise ExportError(f"its activation is {words!r}, which we do not know; {BY_HAND}")
    return Function(name, DEFAULT_ALPHAS.get(name, 0.0))


def _notes_on_inputs(
    settings: Settings, options: Settings, state: checkpoint.StateDict
) -> list[str]:
    """Refuses a policy that does more to an observation than to lay it out in a row."""
    extractor = _class_of(options.get("features_extractor_class", "FlattenExtractor"))
    if extractor not in ("FlattenExtractor", "CombinedExtractor") or any(
        "features_extractor." in key for key in state
    ):
        raise ExportError(f"it has a features extractor of its own; if that is a chain, {BY_HAND}")
    space = settings["observation_space"]
    kind = _class_of(space[":type:"])
    if space.get("dtype") == "uint8" and len(space.get("_shape", space.get("shape", ()))) == 3:
        raise ExportError(f"it scales and reorders pictures before its network; {BY_HAND}")
    notes = ["the file does not hold VecNormalize; if you trained with it, apply it to the inputs"]
    if kind == "Dict":
        notes.append(f"a row holds the observation's parts side by side: {space['spaces']}")
    if kind in ("Dict", "Discrete", "MultiDiscrete"):
        notes.append("an observation that is discrete goes in one-hot")
    return notes


class _IntoBox(nn.Module):
    """Stretches what a tanh gave, or else clips."""

    def __init__(self, low: Tensor, high: Tensor, squashed: bool) -> None:
        super().__init__()
        self.low, self.high, self.squashed = low, high, squashed

    def forward(self, x: Tensor) -> Tensor:
        if self.squashed:
            return x.tanh() * ((self.high - self.low) / 2) + (self.high + self.low) / 2
        return x.maximum(self.low).minimum(self.high)


def _ending(settings: Settings, options: Settings, family: Family) -> nn.Sequential:
    """From the last linear layer to an action within its space."""
    ending = nn.Sequential()
    limit = options.get("clip_mean", 2.0)
    if family is SAC and settings.get("use_sde") and limit > 0:
        ending.append(nn.Hardtanh(-limit, limit))
    low, high = (_numbers(settings["action_space"][side]) for side in ("low", "high"))
    ending.append(_IntoBox(low, high, family.squashes or bool(options.get("squash_output"))))
    return ending


def _numbers(printed: str) -> Tensor:
    """Of an array as NumPy prints it: "[-1.  -0.4]"."""
    if "..." in printed:
        raise ExportError(f"it abbreviates the bounds of its many actions; {BY_HAND}")
    return torch.tensor(np.array(re.findall(r"[^\[\]\s,]+", printed), np.float32))
