"""Convolution, pooling, interpolation and resizing: the layers, and what op_db does not sample."""

from __future__ import annotations

import itertools
import unittest

import torch
import torch.nn.functional as F
from binding import call, seed_both, taper, to_taper, to_torch
from operators import interpolation
from torch import nn

SEQUENCES, IMAGES = (2, 4, 11), (2, 4, 9, 11)
TRANSPOSED = {"stride": 2, "padding": 1, "dilation": 3, "output_padding": 2, "groups": 2}
# PyTorch's class, our constructor, the arguments of both, and the input.
LAYERS = [
    (nn.Conv1d, "nn_conv1d", (4, 6, 3), {}, SEQUENCES),
    (nn.Conv1d, "nn_conv1d", (4, 4, 3), {"padding": 2, "dilation": 2, "groups": 4}, SEQUENCES),
    (nn.Conv2d, "nn_conv2d", (4, 4, 3), {"stride": 2, "groups": 4, "bias": False}, IMAGES),
    (nn.ConvTranspose2d, "nn_conv_transpose2d", (4, 3, 4), {"bias": False}, IMAGES),
    (nn.ConvTranspose2d, "nn_conv_transpose2d", (4, 6, 3), TRANSPOSED, IMAGES),
    (nn.MaxPool1d, "nn_max_pool1d", (3,), {"padding": 1, "ceil_mode": True}, SEQUENCES),
    (nn.MaxPool2d, "nn_max_pool2d", (3,), {"stride": 2, "dilation": 2}, IMAGES),
    (nn.AvgPool1d, "nn_avg_pool1d", (3,), {"padding": 1, "count_include_pad": False}, SEQUENCES),
    (nn.AvgPool2d, "nn_avg_pool2d", (4,), {"stride": 3, "padding": 1, "ceil_mode": True}, IMAGES),
    (nn.AdaptiveAvgPool1d, "nn_adaptive_avg_pool1d", (4,), {}, SEQUENCES),
    (nn.AdaptiveAvgPool2d, "nn_adaptive_avg_pool2d", ((1, 1),), {}, IMAGES),
    (nn.AdaptiveMaxPool1d, "nn_adaptive_max_pool1d", (15,), {}, SEQUENCES),
    (nn.AdaptiveMaxPool2d, "nn_adaptive_max_pool2d", (4,), {}, IMAGES),
    (nn.Upsample, "nn_upsample", (), {"scale_factor": 2}, IMAGES),
    (nn.Upsample, "nn_upsample", (), {"scale_factor": (0.5, 2), "mode": "bicubic"}, IMAGES),
    (nn.Upsample, "nn_upsample", (), {"size": (5, 20), "mode": "nearest-exact"}, IMAGES),
    (nn.Upsample, "nn_upsample", (), {"size": 7, "mode": "linear"}, SEQUENCES),
]
MODES = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area")] + [
    {"mode": mode, "align_corners": corners, "antialias": antialias}
    for mode in ("bilinear", "bicubic")
    for corners, antialias in itertools.product((False, True), repeat=2)
]
TARGETS = [{"size": size} for size in ((1, 1), (13, 26), (5, 70), (39, 6), (41, 22))] + [
    {"scale_factor": factor, "recompute_scale_factor": recompute}
    for factor in (0.3, 1.1, 2.5, (0.7, 3))
    for recompute in (False, True)
]


class Images(unittest.TestCase):
    def setUp(self):
        self.enterContext(taper.scope())
        torch.manual_seed(0)

    def assert_same_function(self, ours, theirs, x):
        leaf = to_taper(x.requires_grad_())
        actual, expected = ours(leaf), theirs(x)
        torch.testing.assert_close(to_torch(actual), expected)
        grad = torch.randn_like(expected)
        (gradient,) = call("autograd_grad", [actual], [leaf], grad_outputs=[to_taper(grad)])
        torch.testing.assert_close(to_torch(gradient), *torch.autograd.grad(expected, x, grad))

    def test_layers_start_print_and_compute_as_pytorchs(self):
        for kind, name, args, keywords, shape in LAYERS:
            with self.subTest(name, **keywords):
                seed_both(1)
                theirs = kind(*args, **keywords)
                options = interpolation(**keywords) if kind is nn.Upsample else keywords
                ours = call(name, *args, **options)
                self.addCleanup(call, "module_free", ours)
                self.assertEqual(call("module_repr", ours), repr(theirs))
                for path, parameter in theirs.named_parameters():
                    actual = to_torch(call("module_parameter", ours, path))
                    torch.testing.assert_close(actual, parameter)
                self.assert_same_function(
                    lambda x, ours=ours: call("module_forward", ours, x), theirs, torch.randn(shape)
                )

    def test_interpolation_in_each_mode(self):
        for mode, target in itertools.product(MODES, TARGETS):
            with self.subTest(**mode, **target):
                k = mode | target
                # PyTorch's backward finds the nearest pixel in the dtype's precision.
                dtype = torch.float32 if "nearest" in k["mode"] else torch.float64
                x = torch.randn(2, 5, 13, 26, dtype=dtype)
                self.assert_same_function(
                    lambda x, k=k: call("tensor_interpolate", x, **interpolation(**k)),
                    lambda x, k=k: F.interpolate(x, **k),
                    x.contiguous(memory_format=torch.channels_last),
                )

    def test_resized_pixels_are_pytorchs_to_within_rounding(self):
        photo = torch.randint(256, (187, 250, 3), dtype=torch.uint8).permute(2, 0, 1)
        sizes = [(128, (128, 171)), (224, (224, 299)), ((31, 300), (31, 300))]
        for mode, (size, result) in itertools.product(("bilinear", "bicubic"), sizes):
            with self.subTest(mode, size=size):
                resize = call("transform_resize", size, interpolation=mode)
                self.addCleanup(call, "transform_free", resize)
                actual = to_torch(call("transform_apply", resize, to_taper(photo)))
                expected = F.interpolate(photo[None], result, mode=mode, antialias=True)[0]
                error = (actual.int() - expected.int()).abs()
                self.assertLessEqual(error.max(), 2 if mode == "bicubic" else 1)
                self.assertLess(error.float().mean(), 0.01)


if __name__ == "__main__":
    unittest.main()
