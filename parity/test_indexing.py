"""Random indices, to read and to assign, beside NumPy's."""

import random
import unittest

import numpy
import torch
from binding import call, taper, to_taper, to_torch
from operators import brackets


def random_index(shape, choose):
    """PyTorch applies integers before arrays and NumPy with them, so the two never meet here."""
    has_arrays, entries, dim = choose.random() < 0.5, [], 0
    while dim < len(shape) and choose.random() < 0.85:
        size = shape[dim]
        kind = choose.choice(
            ["slice", "none", "ellipsis"]
            + ["array", "mask"] * 2 * has_arrays
            + ["int"] * (not has_arrays)
        )
        if kind == "slice":
            ends = [choose.choice([None, choose.randint(-6, 6)]) for _ in range(2)]
            entries.append(slice(*ends, choose.choice([1, 2, 3, -1, -2])))
        elif kind == "int":
            entries.append(choose.randint(-size - 1, size))
        elif kind == "array":
            entries.append(torch.randint(-size, size, choose.choice([(2,), (2, 1), (1,), (3, 2)])))
        elif kind == "mask":
            entries.append(torch.rand(shape[dim : dim + choose.randint(1, 2)]) < 0.5)
            dim += entries[-1].ndim - 1
        elif kind == "none":
            entries.append(None)
            continue
        elif dim + 1 < len(shape) and all(entry is not Ellipsis for entry in entries):
            return (*entries, Ellipsis, slice(None, None, -1))
        else:
            continue
        dim += 1
    return tuple(entries)


def converted(index, convert):
    return tuple(convert(entry) if isinstance(entry, torch.Tensor) else entry for entry in index)


class Indexing(unittest.TestCase):
    def test_reading_and_assigning(self):
        choose, compared = random.Random(0), 0
        torch.manual_seed(0)
        for _ in range(5000):
            x = torch.rand([choose.randint(1, 4) for _ in range(choose.randint(1, 4))])
            index = random_index(x.shape, choose)
            ours, theirs = to_taper(x), x.numpy().copy()
            our_index, their_index = converted(index, to_taper), converted(index, numpy.asarray)
            with self.subTest(shape=x.shape, index=index), taper.scope():
                try:
                    expected = theirs[their_index]
                except IndexError:
                    self.assertRaises(taper.Error, call, "tensor_index", ours, *brackets(our_index))
                    continue
                actual = to_torch(call("tensor_index", ours, *brackets(our_index)))
                numpy.testing.assert_array_equal(actual, expected, strict=True)
                # Positions that repeat get one value, so the order of the writes does not matter.
                value = torch.from_numpy(numpy.array(expected)) + 1
                theirs[their_index] = value.numpy()
                call("tensor_index_put_", ours, to_taper(value), *brackets(our_index))
                numpy.testing.assert_array_equal(to_torch(ours), theirs)
                compared += 1
        self.assertGreater(compared, 4000)


if __name__ == "__main__":
    unittest.main()
