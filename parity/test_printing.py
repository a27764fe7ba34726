"""Printing beside PyTorch's, on many dtypes, shapes and magnitudes."""

import itertools
import unittest

import torch
from binding import call, to_taper

SHAPES = [
    (),
    (0,),
    (2, 0),
    (1,),
    (5,),
    (30,),
    (3, 4),
    (2, 25),
    (2, 3, 4),
    (1001,),
    (40, 40),
    (7, 2, 8, 9),
]
SCALES = [1e-7, 1e-3, 1, 50, 3e4, 1e9]
DTYPES = "bool uint8 int8 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


def samples():
    torch.manual_seed(0)
    for name, shape, scale in itertools.product(DTYPES.split(), SHAPES, SCALES):
        dtype = getattr(torch, name)
        x = scale * torch.randn(
            shape, dtype=torch.complex128 if dtype.is_complex else torch.float64
        )
        yield x.to(dtype)
        if dtype.is_floating_point:
            yield x.round().to(dtype).requires_grad_()
            yield (x / torch.randint(0, 4, shape) * torch.randint(0, 4, shape)).to(dtype)


class Printing(unittest.TestCase):
    def check_samples(self):
        for x in samples():
            self.assertEqual(repr(to_taper(x)), repr(x).replace("torch.", ""))

    def test_by_default(self):
        self.check_samples()

    def test_with_options(self):
        for options in [
            {"precision": 2, "linewidth": 50},
            {"threshold": 20, "edgeitems": 2},
            {"sci_mode": True},
            {"sci_mode": False},
        ]:
            with self.subTest(options), torch._tensor_str.printoptions(**options):
                call("taper_set_printoptions", **options)
                self.addCleanup(call, "taper_set_printoptions")
                self.check_samples()


if __name__ == "__main__":
    unittest.main()
