"""taper, NumPy and PyTorch working on the same memory. numpy_bridge.c is the C side."""

import ctypes
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
import taper  # noqa: E402
from taper import Tensor  # noqa: E402


# Any function of the library can be called, given its types from the header.
class AddOptions(ctypes.Structure):
    _fields_ = [("alpha", ctypes.c_double), ("out", ctypes.c_void_p), ("end", ctypes.c_char)]


add_options = taper.function("taper_add_options", AddOptions)
add_ = taper.function("tensor_add_", Tensor, Tensor, Tensor, AddOptions)
number = taper.function("tensor_wrap_int", Tensor, ctypes.c_int64)
clone = taper.function("tensor_clone", Tensor, Tensor)
requires_grad_ = taper.function("tensor_requires_grad_", Tensor, Tensor, ctypes.c_bool)
npy_save = taper.function("npy_save", ctypes.c_bool, Tensor, ctypes.c_char_p)
npy_load = taper.function("npy_load", Tensor, ctypes.c_char_p)

print("NumPy's memory, and taper adds 1")
array = np.ones(3, np.float32)
x = taper.from_dlpack(array)
add_(x, number(1), add_options())
print(array, x)
assert array.tolist() == [2, 2, 2]

print("taper's memory, and NumPy adds 1")
x = clone(taper.from_dlpack(np.ones(3, np.float32)))
array, tensor = np.from_dlpack(x), torch.from_dlpack(x)
array += 1
print(array, x, tensor)
assert repr(x) == repr(tensor) == "tensor([2., 2., 2.])"

print("A tensor that needs gradients is detached first")
weights = requires_grad_(clone(x), True)
try:
    np.from_dlpack(weights)
except BufferError as error:
    print(error)
print(np.from_dlpack(weights.detach()))

print("Files")
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "array.npy"
    np.save(path, np.arange(3))
    npy_save(add_(npy_load(bytes(path)), number(10), add_options()), bytes(path))
    print(np.load(path))
    assert np.load(path).tolist() == [10, 11, 12]
