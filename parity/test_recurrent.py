"""Recurrent layers beside torch.nn's: parameters, printing, results and gradients."""

import itertools
import unittest

import torch
from binding import call, named_tensors, seed_both, to_taper, to_torch
from torch import nn

KINDS = [
    ("rnn", "RNN", {}),
    ("rnn", "RNN", {"nonlinearity": "relu"}),
    ("gru", "GRU", {}),
    ("lstm", "LSTM", {}),
]
OPTIONS = [
    {},
    {"num_layers": 3, "batch_first": True, "dropout": 0.25},
    {"num_layers": 2, "bias": False, "bidirectional": True},
    {"batch_first": True, "bidirectional": True},
]


def named_parameters(module):
    return named_tensors("module_named_parameters", module)


def flattened(results):
    if isinstance(results, torch.Tensor):
        return [results]
    return [x for part in results for x in flattened(part)]


class Recurrent(unittest.TestCase):
    def build(self, name, make, *sizes, **options):
        """Both from one seed; then in float64, with the very same weights."""
        seed_both(3)
        ours, theirs = call(name, *sizes, **options), make(*sizes, **options)
        self.addCleanup(call, "module_free", ours)
        self.assertEqual(call("module_repr", ours), repr(theirs))
        weights = {name: to_torch(x) for name, x in named_parameters(ours).items()}
        self.assertEqual(list(weights), list(theirs.state_dict()))
        torch.testing.assert_close(weights, dict(theirs.state_dict()))
        theirs.load_state_dict(weights)
        call("module_to_dtype", ours, torch.float64)
        call("module_eval", ours)
        return ours, theirs.double().eval()

    def compare(self, ours, theirs, x, states):
        inputs = [to_taper(item) for item in [x, *states]]
        results = call("module_call", ours, inputs)
        state = tuple(states) if len(states) == 2 else next(iter(states), None)
        expected = flattened(theirs(x, state))
        close = {"rtol": 1e-10, "atol": 1e-11}
        torch.testing.assert_close([to_torch(y) for y in results], expected, **close)
        first = to_torch(call("module_forward", ours, inputs[0]))
        torch.testing.assert_close(first, flattened(theirs(x))[0], **close)

        seeds = [torch.randn_like(y) for y in expected]
        skipped = not x.requires_grad
        grads = call(
            "autograd_grad",
            results,
            [*inputs[skipped:], *named_parameters(ours).values()],
            grad_outputs=[to_taper(seed) for seed in seeds],
        )
        wanted = torch.autograd.grad(expected, [x, *states, *theirs.parameters()][skipped:], seeds)
        torch.testing.assert_close([to_torch(grad) for grad in grads], wanted, **close)

    def compare_with_and_without_state(self, ours, theirs, x):
        self.compare(ours, theirs, x, [])
        finals = flattened(theirs(x))[not isinstance(theirs, nn.RNNCellBase) :]
        self.compare(ours, theirs, x, [torch.randn_like(y).requires_grad_() for y in finals])

    def test_layers(self):
        for (name, kind, extra), options in itertools.product(KINDS, OPTIONS):
            ours, theirs = self.build(f"nn_{name}", getattr(nn, kind), 5, 37, **extra, **options)
            for shape in [(7, 9, 5), (1, 1, 5), (6, 5)]:
                with self.subTest(layer=theirs, shape=shape):
                    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
                    self.compare_with_and_without_state(ours, theirs, x)

    def test_cells(self):
        for (name, kind, extra), bias in itertools.product(KINDS, [True, False]):
            make = getattr(nn, f"{kind}Cell")
            ours, theirs = self.build(f"nn_{name}_cell", make, 5, 37, bias=bias, **extra)
            for shape in [(9, 5), (0, 5), (5,)]:
                with self.subTest(cell=theirs, shape=shape):
                    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
                    self.compare_with_and_without_state(ours, theirs, x)

    def test_language_model(self):
        class CharLSTM(nn.Module):
            def __init__(self, vocab_size):
                super().__init__()
                self.tokens = nn.Embedding(vocab_size, 256)
                self.lstm = nn.LSTM(256, 256, 2, batch_first=True)
                self.head = nn.Linear(256, vocab_size)

            def forward(self, ids, state=None):
                output, state = self.lstm(self.tokens(ids), state)
                return self.head(output), state

        ours, theirs = self.build("model_lstm", CharLSTM, 65)
        self.compare_with_and_without_state(ours, theirs, torch.randint(0, 65, (3, 8)))


if __name__ == "__main__":
    unittest.main()
