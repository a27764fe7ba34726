"""Shares memory between taper and NumPy, PyTorch or any other library that speaks DLPack.

    x = taper.from_dlpack(array)   # and back: numpy.from_dlpack(x), torch.from_dlpack(x)

It loads the library that TAPER_LIBRARY names, or else the one built beside this folder.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any, NamedTuple

_path = os.environ.get("TAPER_LIBRARY") or Path(__file__).resolve().parents[1] / "build/libtaper.so"
try:
    lib = ctypes.CDLL(str(_path))
except OSError as error:
    raise ImportError(f"{error}; run make, or set TAPER_LIBRARY to libtaper.so") from None
lib["taper_set_error_handler"](None, None)  # Exceptions carry the messages.


def _declare(library: ctypes.CDLL, name: str, result: object, *arguments: object) -> Any:
    """A function object of our own, so that what users declare on `lib` cannot disturb it."""
    declared: Any = library[name]
    declared.restype, declared.argtypes = result, arguments
    return declared


_error = _declare(lib, "taper_error", c_char_p)
_clear_error = _declare(lib, "taper_clear_error", None)
_scope_begin = _declare(lib, "tensor_scope_begin", c_size_t)
_scope_end = _declare(lib, "tensor_scope_end", None, ctypes.POINTER(c_size_t))
_keep = _declare(lib, "tensor_keep", c_void_p, c_void_p)
_release = _declare(lib, "tensor_release", None, c_void_p)
_TENSOR_NONE = 1


class Error(RuntimeError):
    """A failure in the library, with the text of taper_error()."""


def check() -> None:
    """Raises this thread's failure, if it has one, and clears it."""
    if message := _error():
        _clear_error()
        raise Error(message.decode(errors="replace"))


@contextmanager
def scope() -> Iterator[None]:
    """TENSOR_SCOPE: releases what calls on `lib` returned within it. A Tensor lives on."""
    depth = c_size_t(_scope_begin())
    try:
        yield
    finally:
        _scope_end(depth)


class Tensor:
    """Owns one reference to a tensor, and passes as its pointer in calls."""

    _as_parameter_: c_void_p | None = None

    def __init__(self, pointer: int | None) -> None:
        """Adds a reference to what a call on `lib` returned, or raises that call's failure."""
        if not _keep(pointer):
            check()
        self._as_parameter_ = c_void_p(pointer)

    def __del__(self) -> None:
        if not sys.is_finalizing():  # By then this module may be gone.
            _release(self._as_parameter_)
            _Loan.collect()

    def __reduce__(self) -> str:
        raise TypeError("a taper.Tensor cannot be copied or pickled; convert it to an array")

    @classmethod
    def from_param(cls, x: object) -> c_void_p | None:
        """Lets the class stand in `argtypes`, where None is TENSOR_NONE."""
        if not (x is None or isinstance(x, Tensor)):
            raise TypeError(f"expected a taper.Tensor, not {type(x).__name__}; use from_dlpack")
        return c_void_p(_TENSOR_NONE) if x is None else x._as_parameter_

    def __repr__(self) -> str:
        return str(_repr(self).decode())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(_size(self, dim) for dim in range(_ndim(self)))

    @property
    def dtype(self) -> str:
        """PyTorch's name for it, such as "float32"."""
        return str(_dtype_name(_dtype(self)).decode())

    def detach(self) -> Tensor:
        """The same memory, without gradients."""
        detached: Tensor = _detach(self)
        return detached

    def __dlpack_device__(self) -> tuple[int, int]:
        device = _device(self)
        return device.type, device.index  # DLPack too has 1 for the CPU, and 2 for CUDA.

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if stream is not None or dl_device not in (None, _CPU):
            raise BufferError("taper shares memory on the CPU only, where there are no streams")
        kind = _VERSIONED if max_version and max_version[0] >= 1 else _LEGACY
        try:
            managed = kind.lend(_clone(self) if copy else self)
        except Error as error:
            raise BufferError(error) from None
        if copy and kind is _VERSIONED:
            c_uint64.from_address(managed + _FLAGS_OFFSET).value |= _IS_COPIED
        capsule = _capsule_new(managed, kind.name, None)
        _Loan.collect()
        _loans[id(capsule)] = _Loan(kind, capsule)
        return capsule

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        array = numpy.from_dlpack(self)
        return numpy.array(array, dtype) if copy else numpy.asarray(array, dtype)


def function(name: str, result: object, *arguments: object) -> Callable[..., Any]:
    """A function of the library, given its ctypes types, with Tensor for `Tensor *`.

    A call leaves nothing in a scope, and raises Error if it fails.
    """
    declared = _declare(lib, name, c_void_p if result is Tensor else result, *arguments)

    def call(*values: object) -> Any:
        with scope():
            _clear_error()
            returned = declared(*values)
            check()
            if result is Tensor:
                return None if returned == _TENSOR_NONE else Tensor(returned)
            return returned

    return call


class _Device(ctypes.Structure):
    _fields_ = [("type", c_int), ("index", c_int)]


_repr = function("tensor_repr", c_char_p, Tensor)
_ndim = function("tensor_ndim", c_int, Tensor)
_size = function("tensor_size", c_int64, Tensor, c_int)
_dtype = function("tensor_dtype", c_int, Tensor)
_dtype_name = function("dtype_name", c_char_p, c_int)
_device = function("tensor_device", _Device, Tensor)
_detach = function("tensor_detach", Tensor, Tensor)
_clone = function("tensor_clone", Tensor, Tensor)

# ---- DLPack ----

_CPU, _FLAGS_OFFSET, _IS_COPIED = (1, 0), 24, 2
_python = ctypes.pythonapi
_capsule_new = _declare(_python, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_capsule_is_valid = _declare(_python, "PyCapsule_IsValid", c_int, py_object, c_char_p)
_capsule_pointer = _declare(_python, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_capsule_rename = _declare(_python, "PyCapsule_SetName", c_int, py_object, c_char_p)


class _FromDlpackOptions(ctypes.Structure):
    _fields_ = [("copy", c_bool), ("end", c_char)]


class _Kind(NamedTuple):
    """One of DLPack's two structs. A capsule only points to its name, so these must last."""

    name: bytes
    used_name: bytes
    lend: Callable[..., int]
    borrow: Callable[..., int | None]

    def take(self, capsule: object, copy: bool) -> int | None:
        """Moves what an unused capsule holds into the scope."""
        managed = _capsule_pointer(capsule, self.name)
        _capsule_rename(capsule, self.used_name)
        return self.borrow(managed, _FromDlpackOptions(copy))


_VERSIONED = _Kind(
    b"dltensor_versioned",
    b"used_dltensor_versioned",
    function("tensor_to_dlpack", c_void_p, Tensor),
    _declare(lib, "tensor_from_dlpack", c_void_p, c_void_p, _FromDlpackOptions),
)
_LEGACY = _Kind(
    b"dltensor",
    b"used_dltensor",
    function("tensor_to_dlpack_legacy", c_void_p, Tensor),
    _declare(lib, "tensor_from_dlpack_legacy", c_void_p, c_void_p, _FromDlpackOptions),
)


class _Loan(NamedTuple):
    """A capsule that was handed out, and whose memory is ours to release if nobody takes it.

    That is a job for its destructor. But one written with ctypes would swallow the exception of a
    consumer that refuses the capsule, so we look for abandoned ones instead.
    """

    kind: _Kind
    capsule: object

    @staticmethod
    def collect() -> None:
        for key, loan in _loans.copy().items():
            if sys.getrefcount(loan.capsule) > 2:  # More than the loan's, and the argument.
                continue
            if _loans.pop(key, None) and _capsule_is_valid(loan.capsule, loan.kind.name):
                with scope():
                    loan.kind.take(loan.capsule, False)


_loans: dict[int, _Loan] = {}  # By id. If several threads collect at once, only one pops each.


def from_dlpack(source: Any, *, copy: bool = False) -> Tensor:
    """A tensor over the memory of an array, which stays alive as long as taper uses it.

    Memory that is read-only, misaligned or has negative strides is refused, unless `copy` asks for
    a contiguous copy.
    """
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"{type(source).__name__} has no __dlpack__; make an array of it first")
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
    except TypeError:  # A library from before DLPack 1.0.
        capsule = source.__dlpack__()
    kind = _VERSIONED if _capsule_is_valid(capsule, _VERSIONED.name) else _LEGACY
    with scope():
        return Tensor(kind.take(capsule, copy))
