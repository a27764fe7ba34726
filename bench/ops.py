#!/usr/bin/env python3
"""Measure single ops beside PyTorch. ops.c has taper's side; the two take turns."""

import argparse
import statistics
import subprocess
import time
import timeit
from typing import Any, NamedTuple

import torch

BINARY = {
    "add": "a + b",
    "mul": "a * b",
    "div": "a / b",
    "add_": "a.add_(b)",
    "gt": "a > b",
    "where": "torch.where(mask, a, b)",
}
OTHERS = {
    "scale": "a * 0.5",
    "relu": "a.relu()",
    "exp": "a.exp()",
    "log": "a.log()",
    "tanh": "a.tanh()",
    "sigmoid": "a.sigmoid()",
    "half": "a.half()",
    "sum": "a.sum()",
    "mean_dim": "a.mean(0)",
    "var_dim": "a.var(1)",
    "max": "a.max()",
    "argmax_dim": "a.argmax(1)",
    "softmax": "a.softmax(1)",
    "cumsum": "a.cumsum(1)",
    "sort": "a.sort()",
    "cat": "torch.cat((a, a), 1)",
    "index_select": "a.index_select(0, order)",
    "mv": "a.mv(row)",
    "matmul": "a @ b",
}
STATEMENTS = BINARY | OTHERS
SMALL, LARGE, BATCHES = 16, 1024, 9


class Inputs(NamedTuple):
    """`a` is transposed, or `b` is one row to broadcast, or both require gradients."""

    rows: int
    columns: int
    layout: str

    def suit(self, op: str) -> bool:
        if self.layout == "autograd":
            return op not in ("add_", "matmul")  # A leaf cannot be written, and this is not square.
        return self.layout != "broadcast" or op in BINARY


COLUMNS = [
    Inputs(size, size, layout)
    for size in (SMALL, LARGE)
    for layout in ("contiguous", "broadcast", "transposed")
] + [Inputs(2, 4, "autograd")]


def time_torch(op: str, inputs: Inputs, seconds: float) -> float:
    rows, columns, layout = inputs
    a = torch.rand(rows, columns, requires_grad=layout == "autograd")
    names = {
        "torch": torch,
        "a": a.t() if layout == "transposed" else a,
        "b": torch.rand(
            1 if layout == "broadcast" else rows, columns, requires_grad=a.requires_grad
        ),
        "mask": torch.rand_like(a) < 0.5,
        "order": torch.randperm(rows),
        "row": torch.rand(columns),
    }
    timer, calls = timeit.Timer(STATEMENTS[op], globals=names), 1
    timer.timeit(1)
    while timer.timeit(calls) < seconds / BATCHES / 2:
        calls *= 2
    return 1e9 * statistics.median(timer.repeat(BATCHES, calls)) / calls


def time_taper(program: subprocess.Popen[str], op: str, inputs: Inputs, seconds: float) -> float:
    assert program.stdin and program.stdout
    if inputs.rows == LARGE:
        time.sleep(0.25)  # Until PyTorch's threads stop spinning.
    print(op, *inputs, seconds, file=program.stdin, flush=True)
    return float(program.stdout.readline())


def measure(program: subprocess.Popen[str], rounds: int, *case: Any) -> tuple[float, float]:
    """taper's nanoseconds, and its speed-up."""
    pairs = [(time_taper(program, *case), time_torch(*case)) for _ in range(rounds)]
    return statistics.median(ours for ours, _ in pairs), statistics.median(
        theirs / ours for ours, theirs in pairs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="ops.c, built")
    parser.add_argument("ops", nargs="*", default=list(STATEMENTS), help="only these")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.03, help="for each case, in each round")
    args = parser.parse_args()

    print("Speed-up over PyTorch, and taper's microseconds")
    print(" " * 12, *(f"{f'{x.rows}x{x.columns}':>16}" for x in COLUMNS))
    print(" " * 12, *(f"{x.layout:>16}" for x in COLUMNS))
    program = subprocess.Popen(
        args.program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    ratios: dict[str, float] = {}
    for op in args.ops:
        row = {x: measure(program, args.rounds, op, x, args.seconds) for x in COLUMNS if x.suit(op)}
        cells = (f"{row[x][1]:.2f}x {row[x][0] / 1e3:7.4g}" if x in row else "" for x in COLUMNS)
        print(f"{op:<12}", *(f"{cell:>16}" for cell in cells), flush=True)
        ratios |= {f"{op}, {x.rows}x{x.columns} {x.layout}": ratio for x, (_, ratio) in row.items()}
    program.communicate()
    slowest = min(ratios, key=lambda case: ratios[case])
    print(f"\nThe lowest is {ratios[slowest]:.2f}x: {slowest}")


if __name__ == "__main__":
    main()
