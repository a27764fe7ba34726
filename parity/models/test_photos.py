"""Decoding beside Pillow, and random changes beside torchvision's for the same seed."""

import itertools
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import v2

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from binding import call, ctype, seed_both, taper, to_c, to_taper, to_torch  # noqa: E402

SEEDS = range(40)


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(1))


class Decoding(unittest.TestCase):
    def same_pixels(self, mode, name, **how):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), name)
        Image.fromarray(noise(37, 53, 3).numpy()).convert(mode).save(path, **how)
        with Image.open(path) as stored:
            theirs = ImageOps.exif_transpose(stored).convert("RGB")
        for channels, expected in (3, theirs), (1, theirs.convert("L")):
            ours = to_torch(call("image_load", str(path), channels=channels)).permute(1, 2, 0)
            np.testing.assert_array_equal(ours.numpy(), np.atleast_3d(expected))

    def test_formats_and_modes(self):
        formats = {"png": "1 L LA P RGB RGBA", "jpg": "L RGB CMYK", "bmp": "1 L P RGB RGBA"}
        for ending, modes in (formats | {"gif": "L P", "ppm": "L RGB"}).items():
            for mode in modes.split():
                with self.subTest(ending, mode=mode):
                    self.same_pixels(mode, f"a.{ending}")
        self.same_pixels("RGB", "a.jpg", progressive=True)

    def test_orientations(self):
        for name, orientation in itertools.product(("a.jpg", "a.png"), range(1, 9)):
            exif = Image.Exif()
            exif[0x112] = orientation
            with self.subTest(name, orientation=orientation):
                self.same_pixels("RGB", name, exif=exif)


class RandomChanges(unittest.TestCase):
    def same(self, ours, theirs, x, tolerance):
        self.addCleanup(call, "transform_free", ours)
        for number in SEEDS:
            seed_both(number)
            actual = to_torch(call("transform_apply", ours, to_taper(x)))
            torch.testing.assert_close(actual, theirs(x), rtol=0, atol=tolerance)
            self.assertEqual(to_torch(call("tensor_rand", 1)), torch.rand(1))  # As many draws.

    def test_random_resized_crop(self):
        for shape in (3, 40, 60), (1, 3, 90), (3, 90, 3):
            ours = call("transform_random_resized_crop", (16, 20))
            self.same(ours, transforms.RandomResizedCrop((16, 20)), noise(*shape) / 255, 1e-5)

    def test_random_erasing(self):
        for shape in (3, 28, 28), (1, 4, 50):
            ours = call("transform_random_erasing")
            self.same(ours, transforms.RandomErasing(), noise(*shape) / 255, 0)

    def test_color_jitter(self):
        cases = (0.4, 0.4, 0.4, 0.2), (1.5, 0, 0, 0), (0, 0.5, 0.5, 0), (0, 0, 0, 0.5)
        for amounts, channels in itertools.product(cases, (1, 3)):
            x, theirs = noise(channels, 20, 30), transforms.ColorJitter(*amounts)
            with self.subTest(amounts=amounts, channels=channels):
                self.same(call("transform_color_jitter", *amounts), theirs, x / 255, 1e-5)
                # A hue may round the other way, and the factors that follow come to under 3.
                levels = 0 if not amounts[3] else 3 if amounts[0] else 1
                self.same(call("transform_color_jitter", *amounts), theirs, x, levels)

    def test_mixup(self):
        x, y = noise(4, 3, 5, 5) / 255, torch.tensor([0, 2, 2, 1])
        samples = [[to_taper(image), to_taper(label)] for image, label in zip(x, y)]
        for alpha, number in itertools.product((0.2, 1.0, 4.0), SEEDS):
            seed_both(number)
            with taper.scope():
                lists = (ctype("TensorList") * 4)(*[to_c("TensorList", s) for s in samples])
                actual = call("collate_mixup", lists, 4, alpha=alpha, num_classes=3)
            expected = v2.MixUp(alpha=alpha, num_classes=3)(x, y)
            torch.testing.assert_close([to_torch(t) for t in actual], list(expected))


if __name__ == "__main__":
    unittest.main()
