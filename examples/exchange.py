"""Calls tensorf on NumPy arrays, or on PyTorch's CUDA tensors in PyTorch's stream, with no copy.

    make examples
    python3 examples/exchange.py build/libexchange.so numpy     (or: torch)

Python passes a DLPack tensor around in a capsule, whose name tells its form. The C++ is
exchange.cpp.
"""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_size_t, c_void_p, py_object
from dataclasses import dataclass
from typing import Any, TypeAlias

Array: TypeAlias = Any  # whatever has __dlpack__; each framework types it in its own way
Function: TypeAlias = Any  # of a ctypes library, whose class for them is private

OLD, VERSIONED, TAKEN_OVER = b"dltensor", b"dltensor_versioned", b"used_dltensor_versioned"
pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
capsule_of = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
rename = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))


@dataclass
class Result:
    """Give it to one from_dlpack, which takes it over and calls tensorf's deleter in the end."""

    capsule: object
    device: tuple[int, int]

    def __dlpack__(self, max_version: tuple[int, int] | None = None, **_: object) -> object:
        if name_of(self.capsule) == VERSIONED and (max_version or (0, 0)) < (1, 0):
            raise BufferError("this result needs a reader of DLPack 1.0")
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def lend(array: Array, **options: object) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # it is from before DLPack 1.0, as NumPy 2.0 is
        return array.__dlpack__(**options)


def call(function: Function, *arguments: int | None) -> int:
    function.restype = c_void_p
    message = ctypes.create_string_buffer(500)
    result: int | None = function(*map(c_void_p, arguments), message, c_size_t(len(message)))
    if result is None:
        raise ValueError(message.value.decode())
    return result


def product(library: ctypes.CDLL, a: Array, b: Array, stream: int | None = None) -> Array:
    # The protocol calls CUDA's default stream 1, where CUDA itself says 0.
    options = {} if stream is None else {"stream": stream or 1}
    capsules = [lend(operand, **options) for operand in (a, b)]
    form = OLD if name_of(capsules[0]) == OLD else VERSIONED  # a capsule only points to its name
    function = library.tensorf_product if form == OLD else library.tensorf_product_versioned
    result = call(function, *(pointer_in(capsule, form) for capsule in capsules), stream)
    return Result(capsule_of(result, form, None), a.__dlpack_device__())


def transpose(library: ctypes.CDLL, a: Array) -> Array:
    capsule = a.__dlpack__(max_version=(1, 0))
    result = call(library.tensorf_transpose, pointer_in(capsule, VERSIONED))
    rename(capsule, TAKEN_OVER)  # or the capsule would call the deleter too
    return Result(capsule_of(result, VERSIONED, None), a.__dlpack_device__())


def with_numpy(library: ctypes.CDLL) -> float:
    import numpy as np

    random = np.random.default_rng(1)
    a = random.standard_normal((50, 80), dtype=np.float32)[:, 10:74]  # views need no copy either
    b = random.standard_normal((30, 64), dtype=np.float32).T
    ours = np.from_dlpack(product(library, a, b))
    return float(np.abs(ours - a @ b).max())


def with_torch(library: ctypes.CDLL) -> float:
    import torch

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        a, b = torch.zeros(50, 64, device="cuda"), torch.randn(30, 64, device="cuda").T
        torch.from_dlpack(product(library, a, b, stream.cuda_stream))  # loads cuBLAS's kernels
        # a gets its values only after long work in this stream. In any other, we would read zeros.
        busy = torch.ones(8192, 8192, device="cuda")
        a += (busy @ busy @ busy)[:50, :64] / 8192**2
        ours = torch.from_dlpack(product(library, a, b, stream.cuda_stream))
        return float((ours - a @ b).abs().max())


def main(path: str, framework: str) -> int:
    library = ctypes.CDLL(path)
    difference = {"numpy": with_numpy, "torch": with_torch}[framework](library)
    print(f"tensorf's product is within {difference:.1e} of {framework}'s")
    return 0 if difference < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[2:] in (["numpy"], ["torch"]) else __doc__)
