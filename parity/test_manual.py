"""The manual's blocks of Python. Each shows what it prints in its comments."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


class Manual(unittest.TestCase):
    def test_each_block_runs_and_prints_what_it_says(self) -> None:
        pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
        with tempfile.TemporaryDirectory() as folder:
            subprocess.check_output([ROOT / "scripts/extract-code.sh", folder, *pages])
            blocks = sorted(Path(folder).glob("*.py"))
            self.assertTrue(blocks)
            for block in blocks:
                command = [sys.executable, "-B", str(block)]
                output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
                for line in output.splitlines():
                    self.assertIn(f"# {line}\n", block.read_text(), block.name)


if __name__ == "__main__":
    unittest.main()
