#!/usr/bin/env python3
"""Measure taper beside PyTorch: a training step, starting up, and the quickstart.

Times on a shared machine drift from minute to minute, so the two programs take turns, and the
figure that counts is the median of the rounds' ratios. Run this with a Python that has PyTorch.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WORKLOADS = ["tiny", "mlp", "cnn", "resnet18", "lstm", "gpt-mini", "gpt2"]
PEER = Path(__file__).with_name("torch_steps.py")


@dataclass
class Measurement:
    ms: float
    peak_mb: float
    output: str


def run(*command: str) -> Measurement:
    """Time a whole process.

    Linux counts this script's own memory, from before the exec, into a child's peak. GNU time is
    small enough to stand between them.
    """
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", peak.name, *command],
            capture_output=True,
            text=True,
            check=False,
        )
        ms = 1e3 * (time.perf_counter() - start)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return Measurement(ms, int(peak.read()) * 1024 / 1e6, done.stdout)


def step(*command: str) -> Measurement:
    """Take the time of one step from a program that prints it."""
    process = run(*command)
    return Measurement(json.loads(process.output)["ms"], process.peak_mb, process.output)


def compare(
    name: str, measure: Callable[..., Measurement], ours: list[str], theirs: list[str], rounds: int
) -> None:
    pairs = [(measure(*ours), measure(*theirs)) for _ in range(rounds)]
    ratios = [torch.ms / taper.ms for taper, torch in pairs]
    taper_ms, torch_ms = (statistics.median(m.ms for m in side) for side in zip(*pairs))
    taper_mb, torch_mb = (max(m.peak_mb for m in side) for side in zip(*pairs))
    spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
    print(
        f"{name:<9}{taper_ms:>10.4g}{torch_ms:>12.4g}{statistics.median(ratios):>9.2f}x"
        f"{spread:>17}{taper_mb:>10.0f}{torch_mb:>12.0f}",
        flush=True,
    )


def quickstart(taper: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        training = run(taper, "train", "fashion-cnn", f"train.out={folder}")
        last = json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[-1])
    print(
        f"\nquickstart: {training.ms / 1e3:.1f} s, {training.peak_mb:.0f} MB at its peak, "
        f"{100 * last['accuracy']:.2f}% on the test set"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taper", help="the taper program")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", default="2", help="for each workload, in each round")
    args = parser.parse_args()
    taper, python = os.path.abspath(args.taper), sys.executable

    about_torch = "import torch; print(torch.__version__, 'with', torch.get_num_threads(), end='')"
    print(run(taper, "info").output, end="")
    print(f"PyTorch:         {run(python, '-c', about_torch).output} threads\n")
    print("           taper ms  PyTorch ms   speed-up   over the rounds  taper MB  PyTorch MB")
    for name in WORKLOADS:
        timed = [name, "--seconds", args.seconds]
        compare(name, step, [taper, "bench", *timed], [python, str(PEER), *timed], args.rounds)
    compare("start-up", run, [taper, "--version"], [python, "-c", "import torch"], args.rounds)
    quickstart(taper)


if __name__ == "__main__":
    main()
