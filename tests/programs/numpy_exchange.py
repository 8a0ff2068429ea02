"""DLPack's two forms against NumPy's own reading of them. examples_test.cpp runs this."""

import ctypes
import sys
import weakref
from typing import Any

import numpy as np
from exchange import product, transpose


class BeforeVersions:
    """An array of a library that knows only the older form."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self) -> object:
        return self.array.__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()


library = ctypes.CDLL(sys.argv[1])
a = np.array([[1, 2], [3, 4]], dtype=np.float32)

result = np.from_dlpack(product(library, a, a))
result[0, 0] = 0
assert np.from_dlpack(product(library, result, a)).tolist() == [[30, 40], [81, 118]]

older = np.from_dlpack(product(library, BeforeVersions(a), BeforeVersions(a)))
assert older.tolist() == [[7, 10], [15, 22]]

np.from_dlpack(transpose(library, a))[0, 1] = 5
assert a.tolist() == [[1, 2], [5, 4]]

a.flags.writeable = False
assert np.from_dlpack(product(library, a, a)).tolist() == [[11, 10], [25, 26]]
view = np.from_dlpack(transpose(library, a))
assert not view.flags.writeable
assert np.shares_memory(view, a)

original = weakref.ref(a)
del a
assert original() is not None
del view
assert original() is None
print("all as expected")
