"""TensorBoard's own readers find in a run's events what metrics.jsonl has, each step once."""

import json
import os
import resource
import subprocess
import tempfile
import unittest
from collections import defaultdict
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

BUILD = Path(__file__).resolve().parents[2] / "build"
TAPER = Path(os.environ.get("TAPER_LIBRARY", BUILD / "libtaper.so")).with_name("taper").resolve()
CONFIG = """
model: {name: mlp, hidden: [2]}
data: {name: csv, path: table.csv, target: %s, batch_size: 8, val_fraction: 0.25}
train: {steps: 400, log_every: 1, save_every: 150, device: cpu, out: run}
"""


class Events(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        rows = [f"{i / 7:.3f},{'ab'[i % 2]},{i * i / 9:.3f}\n" for i in range(64)]
        (self.folder / "table.csv").write_text("x,kind,size\n" + "".join(rows))

    def train(self, target, largest_file=None):
        def limit():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

        (self.folder / "job.yaml").write_text(CONFIG % target)
        return subprocess.run(
            [TAPER, "train", "job.yaml", "--resume"],
            cwd=self.folder,
            capture_output=True,
            text=True,
            preexec_fn=limit if largest_file else None,
        )

    def check(self, result, measure):
        self.assertEqual(result.returncode, 0, result.stderr)
        run = self.folder / "run"
        logged = defaultdict(list)
        for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
            for name in line.keys() - {"step", "epoch", "split"}:
                logged[f"{line['split']}/{name}"].append((line["step"], line[name]))
        self.assertEqual([step for step, _ in logged["train/loss"]], list(range(1, 401)))
        self.assertIn(f"val/{measure}", logged)

        shown = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()
        self.assertEqual(shown.file_version, 2)
        self.assertCountEqual(shown.Tags()["scalars"], logged)
        for tag, points in logged.items():
            events = shown.Scalars(tag)
            self.assertEqual([e.step for e in events], [step for step, _ in points])
            # The lines have six digits.
            np.testing.assert_allclose([e.value for e in events], [v for _, v in points], 6e-6)
        stored = sum(len(list(LegacyEventFileLoader(str(f)).Load())) for f in run.glob("events.*"))
        self.assertEqual(stored, 1 + sum(map(len, logged.values())))

    def test_classes(self):
        self.check(self.train("kind"), "accuracy")

    def test_regression_cut_off_in_an_event_and_resumed(self):
        self.assertNotEqual(self.train("size", largest_file=40_001).returncode, 0)
        self.assertEqual(next(self.folder.glob("run/events.*")).stat().st_size, 40_001)
        result = self.train("size")
        self.assertIn("resuming after step 150", result.stderr)
        self.check(result, "rmse")


if __name__ == "__main__":
    unittest.main()
