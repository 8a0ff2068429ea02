#!/usr/bin/env python3
"""Writes a trained network as a tensorf model, with samples that prove its numbers at every load.

    python3 models/export.py MODEL.onnx -o OUT.safetensors
    python3 models/export.py STATE_DICT -o OUT.safetensors --activation relu
    python3 models/export.py STABLE_BASELINES3.zip -o OUT.safetensors

or, with this folder on Python's path:

    from export import export
    export(module, example_inputs, "OUT.safetensors")

docs/model.md is the manual. Read exporter/__init__.py next. Each package is imported only where
it is needed, so ONNX needs no PyTorch, and PyTorch no onnx.
"""

from __future__ import annotations

import argparse
import math
import os
import sys
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

sys.path.append(str(Path(__file__).resolve().parent))  # for `from models.export import export`

from exporter import ExportError, WrongCall, first_line

if TYPE_CHECKING:
    from exporter.check import Source
    from model_file import Array, Label, Model
    from torch import nn

__all__ = ["ExportError", "export"]

# By their endings, for most are zip archives or pickles, and would pass for damaged state dicts.
_OTHER_FORMATS = {
    ".keras": "a Keras model; write it as ONNX with model.export(path, format='onnx')",
    ".h5": "an HDF5 file; write a Keras model as ONNX with model.export(path, format='onnx')",
    ".joblib": "a joblib file; write a scikit-learn model as ONNX with skl2onnx",
    ".npz": "an archive of NumPy arrays; load them into a PyTorch module, and pass it to export()",
    ".pt2": "an exported program; pass torch.export.load(path).module() to export()",
}


def export(
    module: nn.Module,
    example_inputs: object,
    path: str | os.PathLike[str],
    *,
    pixels: tuple[float, float] | None = None,
    labels: Sequence[Label] | None = None,
    output: int | str | None = None,
) -> None:
    """Writes a PyTorch module as it runs in eval mode, or raises ExportError and writes nothing.

    example_inputs  a batch that the module takes, or a tuple with one for each argument
    pixels          (scale, offset): an input is pixel * scale + offset, for a pixel from 0 to 255
    labels          a name or a number for each output
    output          the index or the key of the tensor to keep, if the module returns several
    """
    import numpy as np
    from exporter.check import convert
    from exporter.from_torch import read_module

    if pixels is not None and not (np.shape(pixels) == (2,) and _is_scaling(*pixels)):
        raise ExportError(f"pixels must be (scale, offset), such as (1 / 255, 0), not {pixels!r}")
    with np.errstate(all="ignore"):  # formulas are probed until they overflow
        model, _ = convert(read_module(module, example_inputs, output))
    if labels is not None:
        names = [x if isinstance(x, str) else np.asarray(x).tolist() for x in labels]
        outputs = model.check_outputs.shape[1]
        if len(names) != outputs or not all(type(x) in (str, np.str_, int, float) for x in names):
            raise ExportError(f"labels must be {outputs} names or numbers, one for each output")
        model = replace(model, labels=names)
    _write(Path(path), model, pixels)


def _write(path: Path, model: Model, pixels: tuple[float, float] | None) -> None:
    from model_file import PixelScaling, write_model

    scaling = None if pixels is None else PixelScaling(*map(float, pixels))
    try:
        write_model(path, replace(model, pixels=scaling))
    except OSError as failure:  # which names the temporary file, or none
        raise OSError(failure.errno, failure.strerror, str(path)) from failure


def _read(arguments: argparse.Namespace) -> Source:
    """Goes by the file's first bytes, for state dicts have no one ending."""
    from exporter.activations import parse_activations

    given = arguments.activation
    activations = None if given is None else parse_activations(given)
    with arguments.model.open("rb") as file:
        head = file.read(32)
    if other := _OTHER_FORMATS.get(arguments.model.suffix.lower()):
        raise ExportError(f"this is {other}")
    is_safetensors = head[4:9] == b"\0\0\0\0{"
    if is_safetensors or head.startswith((b"PK", b"\x80")):  # a zip archive, or a bare pickle
        if arguments.onnx_output is not None:
            raise WrongCall("this is no ONNX file; --network chooses among a state dict's networks")
        from exporter import checkpoint
        from exporter.from_sb3 import read_sb3
        from exporter.from_state_dict import read_state_dict

        if _is_sb3(arguments.model):
            return read_sb3(arguments.model, arguments.network, activations, arguments.norm)
        saved = checkpoint.load(arguments.model, is_safetensors)
        return read_state_dict(saved, arguments.network, activations, arguments.norm)
    if head.startswith(b"version https://git-lfs"):
        raise ExportError("this is a Git LFS pointer, not the model; run `git lfs pull`")
    if not head.startswith(b"\x08"):  # ONNX's first field, its version
        raise ExportError("this is neither an ONNX file nor a state dict")
    if activations or arguments.norm or arguments.network:
        raise WrongCall(
            "an ONNX file states its own layers; leave out --activation, --norm and --network"
        )
    from exporter.from_onnx import read_onnx

    return read_onnx(arguments.model, arguments.onnx_output)


def _is_sb3(path: Path) -> bool:
    """torch.save writes zip archives too, but keeps all their files in one folder."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "policy.pth" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _read_samples(path: Path) -> Array:
    import numpy as np

    try:
        samples = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ExportError(f"--inputs {path} is no .npy file: {first_line(error)}") from error
    if samples.dtype.kind not in "fiub":
        raise ExportError(f"--inputs {path} holds {samples.dtype}, not real numbers")
    return np.asarray(samples)


def _export_file(arguments: argparse.Namespace) -> None:
    import numpy as np
    from exporter.check import convert

    samples = None if arguments.inputs is None else _read_samples(arguments.inputs)
    with np.errstate(all="ignore"):
        source = _read(arguments)
        model, error = convert(source, samples)
    words = sys.stderr if _is_same_file(arguments.output, Path("/dev/stdout")) else sys.stdout
    _write(arguments.output, model, arguments.pixels)
    for note in source.notes:
        print(f"note: {note}", file=sys.stderr)
    widths = [model.check_inputs.shape[1]]
    widths += [len(layer.bias) for layer in model.layers if layer.type == "linear"]
    print(
        f"{arguments.output}: {'-'.join(map(str, widths))}, within {error:.1e} of the largest "
        f"output on {len(model.check_inputs)} samples run by {model.source}",
        file=words,
    )


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def _is_scaling(scale: float, offset: float) -> bool:
    return 0 < abs(scale) < 1e30 and abs(offset) < 1e30


def _pixels(text: str) -> tuple[float, float]:
    """Each number may be a fraction, as 1/255 is."""

    def number(item: str) -> float:
        numerator, slash, denominator = item.partition("/")
        return float(numerator) / (float(denominator) if slash else 1)

    try:
        scale, offset = map(number, text.split(",") if "," in text else [text, "0"])
    except (ValueError, ZeroDivisionError):
        scale = offset = math.nan
    if not _is_scaling(scale, offset):
        raise argparse.ArgumentTypeError(f"{text!r} is not SCALE[,OFFSET], such as 2/255,-1")
    return scale, offset


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Write ONNX, a state dict or a Stable-Baselines3 zip as a tensorf model.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", type=Path, help="ONNX, a state dict (torch.save, safetensors), or an SB3 zip")
    add("-o", "--output", type=Path, required=True, metavar="OUT.safetensors")
    add(
        "--activation",
        metavar="NAME",
        help="a state dict's activation: one for the hidden layers (relu, leaky_relu:0.2), "
        "or one for each linear layer (relu,relu,softmax)",
    )
    add("--norm", choices=["before", "after"], help="a state dict's norms, beside its activations")
    add(
        "--network",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=[],
        metavar="NAME[,NAME...]",
        help="the modules to take from a state dict, in order: actor, or trunk,policy_head",
    )
    add("--onnx-output", metavar="NAME", help="the output to keep, of a graph that has several")
    add("--inputs", type=Path, metavar="FILE.npy", help="samples to store, not generated ones")
    add(
        "--pixels",
        type=_pixels,
        metavar="SCALE[,OFFSET]",
        help="for classify and eval: an input is pixel*SCALE + OFFSET, such as 1/255",
    )
    return parser


def _main(command_line: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(command_line)
    for path in arguments.model, arguments.inputs:
        if path is not None and _is_same_file(path, arguments.output):
            parser.error(f"-o would overwrite {path}, which is to be read")
    if sys.hexversion < 0x030A0000:
        parser.exit(1, f"{parser.prog} needs Python 3.10 or later\n")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: print(f"warning: {text}", file=sys.stderr)
            _export_file(arguments)
        return 0
    except ModuleNotFoundError as error:
        package, _, part = (error.name or "").partition(".")
        problem = (
            f"{arguments.model}: this needs {'a newer version of ' if part else ''}the Python "
            f"package {package}; run `{Path(sys.executable).name} -m pip install -U {package}`"
        )
    except OSError as error:
        problem = f"{error.filename or arguments.model}: {error.strerror or error}"
    except ExportError as error:
        print(f"{arguments.model}: {error}", file=sys.stderr)
        return 2 if isinstance(error, WrongCall) else 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # a damaged file can trip the libraries that read it anywhere
        problem = f"{arguments.model}: {type(error).__name__}: {first_line(error)}"
    print(problem, file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(_main())
