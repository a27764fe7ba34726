"""python/taper.py and .npy files, against real NumPy and PyTorch."""

import copy
import ctypes
import gc
import itertools
import subprocess
import sys
import tempfile
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))
import taper  # noqa: E402
from taper import Tensor  # noqa: E402

NUMPY_DTYPES = [np.dtype(code) for code in "? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8 c8 c16".split()]

live_tensors = taper.function("taper_live_tensors", c_int64)
clone = taper.function("tensor_clone", Tensor, Tensor)
mul_ = taper.function("tensor_mul_", Tensor, Tensor, Tensor)
transpose = taper.function("tensor_transpose", Tensor, Tensor, c_int, c_int)
requires_grad_ = taper.function("tensor_requires_grad_", Tensor, Tensor, c_bool)
npy_save = taper.function("npy_save", c_bool, Tensor, c_char_p)
npy_load = taper.function("npy_load", Tensor, c_char_p)


def sample(dtype: Any, shape: tuple[int, ...] = (2, 3, 4)) -> Any:
    values = np.arange(np.prod(shape, dtype=int)) * 5 % 7
    return (
        (values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype).reshape(shape)
    )


def owned(shape: tuple[int, ...] = (2, 3, 4)) -> Tensor:
    """A float32 tensor in memory of taper's own."""
    return taper.from_dlpack(sample("f4", shape), copy=True)


class Legacy:
    """An array as a library from before DLPack 1.0 offers it."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self, stream: object = None) -> object:
        return self.array.__dlpack__()

    def __dlpack_device__(self) -> object:
        return self.array.__dlpack_device__()


class Case(unittest.TestCase):
    """Fails if a test leaves a tensor alive."""

    def setUp(self) -> None:
        self.live = live_tensors()

    def tearDown(self) -> None:
        gc.collect()
        self.assertEqual(live_tensors(), self.live)

    def assert_same(self, actual: Any, expected: Any) -> None:
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


class Sharing(Case):
    def test_every_dtype_and_layout_of_numpy_is_shared(self) -> None:
        for dtype, offer in itertools.product(NUMPY_DTYPES, (lambda x: x, Legacy)):
            whole = sample(dtype)
            for array in whole, whole.T, whole[:, 1:, ::2], whole[1, 2, 3, ...]:
                x = taper.from_dlpack(offer(array))
                self.assertEqual((x.shape, x.dtype), (array.shape, dtype.name))
                self.assert_same(clone(x), array)
                back = np.from_dlpack(offer(x))
                self.assertEqual(
                    (back.ctypes.data, back.strides), (array.ctypes.data, array.strides)
                )

    def test_every_dtype_of_pytorch_is_shared(self) -> None:
        for name in [dtype.name for dtype in NUMPY_DTYPES] + ["bfloat16"]:
            source = torch.arange(6).to(getattr(torch, name)).view(2, 3).t().expand(2, 3, 2)
            x = taper.from_dlpack(source)
            back = torch.from_dlpack(x)
            self.assertEqual((x.dtype, back.dtype), (name, source.dtype))
            self.assertEqual((back.data_ptr(), back.stride()), (source.data_ptr(), source.stride()))
            self.assertEqual(torch.from_dlpack(clone(x)).tolist(), source.tolist())

    def test_empty_arrays_pass(self) -> None:
        for source in np.zeros((0, 3)), torch.zeros(0, 3):
            x = taper.from_dlpack(source)
            self.assertEqual(
                (np.from_dlpack(x).shape, torch.from_dlpack(x).shape), ((0, 3), (0, 3))
            )

    def test_all_three_see_each_write(self) -> None:
        x = owned((2,))
        array, tensor = np.from_dlpack(x), torch.from_dlpack(x)
        array += 1
        tensor += 1
        mul_(x, x)
        self.assertEqual((array.tolist(), tensor.tolist()), ([4, 49], [4, 49]))
        self.assertEqual(repr(x), "tensor([ 4., 49.])")

    def test_a_copy_is_apart(self) -> None:
        x = owned()
        for array in np.from_dlpack(x, copy=True), np.array(x), np.asarray(x, "f8"):
            array += 1
            self.assert_same(x, sample("f4"))

    def test_what_cannot_be_shared_can_be_copied(self) -> None:
        misaligned = np.zeros(17, "u1")[1:].view("f8")
        misaligned[:] = 1, 2
        for array, cause in [
            (np.broadcast_to(sample("i4"), (2, 2, 3, 4)), "read-only"),
            (sample("i4")[::-1, :, ::-2], "negative"),
            (misaligned, "aligned"),
        ]:
            with self.assertRaisesRegex(taper.Error, f"{cause}.*copy"):
                taper.from_dlpack(array)
            self.assert_same(taper.from_dlpack(array, copy=True), array)


class Refusals(Case):
    def test_gradients_are_refused_with_the_cure(self) -> None:
        x = requires_grad_(owned(), True)
        for consume in np.from_dlpack, np.asarray, torch.from_dlpack, taper.from_dlpack:
            with self.assertRaisesRegex(BufferError, "detach"):
                consume(x)
        self.assert_same(x.detach(), sample("f4"))
        with self.assertRaisesRegex(BufferError, "detach"):
            taper.from_dlpack(torch.ones(1, requires_grad=True))

    def test_a_gpu_tensor_is_refused_with_the_cure(self) -> None:
        class OnGpu:
            def __dlpack__(self) -> object:
                capsule = np.ones(1).__dlpack__()
                pointer_of = ctypes.pythonapi["PyCapsule_GetPointer"]
                pointer_of.restype = c_void_p
                c_int.from_address(pointer_of(ctypes.py_object(capsule), b"dltensor") + 8).value = 2
                return capsule

        with self.assertRaisesRegex(taper.Error, "GPU.*cpu"):
            taper.from_dlpack(OnGpu())
        with self.assertRaisesRegex(BufferError, "CPU only"):
            owned().__dlpack__(dl_device=(2, 0))

    def test_a_consumers_refusal_reaches_the_caller(self) -> None:
        with self.assertRaisesRegex((BufferError, RuntimeError), "dtype"):
            np.from_dlpack(taper.from_dlpack(torch.ones(1, dtype=torch.bfloat16)))

    def test_other_mistakes_are_named(self) -> None:
        with self.assertRaisesRegex(taper.Error, "no dtype"):
            taper.from_dlpack(torch.zeros(1, dtype=torch.float8_e5m2))
        with self.assertRaisesRegex(taper.Error, "13 dimensions"):
            taper.from_dlpack(np.zeros((1,) * 13))
        with self.assertRaisesRegex(TypeError, "list has no __dlpack__"):
            taper.from_dlpack([1])
        with self.assertRaisesRegex(ctypes.ArgumentError, "from_dlpack"):
            clone(np.ones(1))
        with self.assertRaisesRegex(taper.Error, "tensor_transpose: dimension 5"):
            transpose(owned(), 0, 5)
        with self.assertRaisesRegex(taper.Error, "NULL"):
            Tensor(None)
        with self.assertRaisesRegex(TypeError, "copied"):
            copy.copy(owned())


class Lifetimes(Case):
    def test_an_array_lives_as_long_as_any_view_of_it(self) -> None:
        array = sample("f8")
        alive = weakref.ref(array)
        view = torch.from_dlpack(transpose(taper.from_dlpack(array), 0, 2))
        del array
        self.assertIsNotNone(alive())
        self.assert_same(view, sample("f8").T)
        del view
        self.assertIsNone(alive())

    def test_a_capsule_outlives_its_tensor(self) -> None:
        for version in None, (1, 0):
            capsule = owned().__dlpack__(max_version=version)
            clone(taper.from_dlpack(np.full(24, 9, "f4")))  # Would reuse the memory.
            self.assert_same(torch.from_dlpack(capsule), sample("f4"))

    def test_an_unused_capsule_is_released(self) -> None:
        x = owned()
        for version in [None, (1, 0)] * 10:
            x.__dlpack__(max_version=version)
        self.assertLessEqual(live_tensors(), self.live + 2)

    def test_a_scope_releases_all_but_what_is_wrapped(self) -> None:
        x, raw_clone = owned(), taper.lib["tensor_clone"]
        raw_clone.restype = c_void_p
        with taper.scope():
            raw_clone(x)
            kept = Tensor(raw_clone(x))
            self.assertEqual(live_tensors(), self.live + 3)
        self.assertEqual(live_tensors(), self.live + 2)
        self.assert_same(kept, sample("f4"))
        self.assertIsNone(taper.function("tensor_grad", Tensor, Tensor)(x))

    def test_threads_pass_tensors_around(self) -> None:
        def there_and_back(value: int) -> Any:
            x = taper.from_dlpack(np.full(3, value))
            x.__dlpack__()
            return np.from_dlpack(clone(x))

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual([a[0] for a in pool.map(there_and_back, range(2000))], [*range(2000)])

    def test_python_ends_quietly_with_memory_still_shared(self) -> None:
        program = """
import numpy, taper, torch
a, b = taper.from_dlpack(numpy.ones(2)), taper.from_dlpack(torch.ones(2))
held = numpy.from_dlpack(b), torch.from_dlpack(a), a.__dlpack__()
taper.lib.tensor_detach(a), taper.lib.tensor_detach(b)
"""
        ended = subprocess.run(
            [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path[:1]}{program}"],
            capture_output=True,
            text=True,
        )
        self.assertEqual((ended.returncode, ended.stderr), (0, ""))


class Files(Case):
    def setUp(self) -> None:
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name) / "array.npy"

    def test_taper_reads_what_numpy_writes(self) -> None:
        for dtype, ends, order, major, shape in itertools.product(
            NUMPY_DTYPES, "<>", "CF", (1, 2, 3), [(), (5,), (0, 2), (2, 3, 4)]
        ):
            array = sample(dtype, shape)
            with self.path.open("wb") as file:
                stored = array.astype(dtype.newbyteorder(ends), order=order)
                np.lib.format.write_array(file, stored, (major, 0))
            self.assert_same(npy_load(bytes(self.path)), array)

    def test_numpy_reads_what_taper_writes(self) -> None:
        for dtype, shape in itertools.product(NUMPY_DTYPES, [(), (5,), (0, 2), (2, 3, 4)]):
            array = sample(dtype, shape).T
            npy_save(taper.from_dlpack(array), bytes(self.path))
            self.assert_same(np.load(self.path), array)

    def test_arrays_that_are_not_tensors_are_refused(self) -> None:
        for array, cause in [
            (np.array([{}]), "pickled"),
            (np.zeros(1, [("a", "f4")]), "structured"),
            (np.array(["text"]), "'<U4'"),
            (np.zeros(1, "datetime64[s]"), "M8"),
        ]:
            np.save(self.path, array)
            with self.assertRaisesRegex(taper.Error, f"array.npy.*{cause}"):
                npy_load(bytes(self.path))
        with self.path.open("wb") as file:
            np.savez(file, np.ones(1))
        with self.assertRaisesRegex(taper.Error, "npz"):
            npy_load(bytes(self.path))


class Tutorial(unittest.TestCase):
    def test_it_runs_and_its_assertions_hold(self) -> None:
        script = Path(__file__).parents[1] / "examples/tutorials/numpy_bridge.py"
        output = subprocess.check_output([sys.executable, "-B", script], text=True)
        self.assertIn("[2. 2. 2.] tensor([2., 2., 2.])", output)
        self.assertIn("detach", output.splitlines()[5])


if __name__ == "__main__":
    unittest.main()
