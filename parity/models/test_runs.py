"""transformers loads a run folder as it is, and gives what the command gives."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

BUILD = Path(__file__).resolve().parents[2] / "build"
TAPER = Path(os.environ.get("TAPER_LIBRARY", BUILD / "libtaper.so")).with_name("taper").resolve()
TINY = "data.context=16 model.width=16 model.depth=1 optimizer.lr=0.02 schedule.warmup_steps=0"


class Runs(unittest.TestCase):
    def test_a_model_of_characters_writes_the_same_text(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "text").write_text("one €uro, Two\n" * 200, encoding="utf-8")

        def taper(*words):
            return subprocess.run(
                [TAPER, *words], cwd=folder, capture_output=True, encoding="utf-8", check=True
            ).stdout

        prompt = "Two\none €"
        for name in ("gpt2", "llama"):
            with self.subTest(name):
                settings = f"data.path=text model.name={name} train.out={name} train.steps=100"
                taper("train", "char-gpt", *settings.split(), *TINY.split())
                ours = taper(
                    "generate", name, "--prompt", prompt, "--temperature=0", "--max-tokens=6"
                )
                tokenizer = AutoTokenizer.from_pretrained(folder / name)
                model = AutoModelForCausalLM.from_pretrained(folder / name)
                inputs = tokenizer(prompt, return_tensors="pt")
                ids = model.generate(**inputs, do_sample=False, max_new_tokens=6)
                self.assertEqual(tokenizer.decode(ids[0]) + "\n", ours)


if __name__ == "__main__":
    unittest.main()
