"""transformers loads a run folder as it is, and gives what the command gives."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import torch
import transformers as hf
from transformers import AutoModelForCausalLM, AutoTokenizer

BUILD = Path(__file__).resolve().parents[2] / "build"
TAPER = Path(os.environ.get("TAPER_LIBRARY", BUILD / "libtaper.so")).with_name("taper").resolve()
TINY = "data.context=16 model.width=16 model.depth=1 optimizer.lr=0.02 schedule.warmup_steps=0"
SIZES = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)


class Runs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.manual_seed(0)

    def taper(self, *words):
        return subprocess.run(
            [TAPER, *words], cwd=self.folder, capture_output=True, encoding="utf-8", check=True
        ).stdout

    def test_a_fine_tuned_language_model_keeps_its_settings(self):
        tokens = {token: i for i, token in enumerate(["<|endoftext|>", "<turn>", *"ĠĊabcdef"])}
        tokenizer = hf.GPT2Tokenizer(tokens, [], eos_token="<turn>", chat_template="{{ 1 }}")
        model = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=len(tokens), **SIZES))
        rules = dict(no_repeat_ngram_size=2, suppress_tokens=[0, 1], max_new_tokens=9)
        model.generation_config = hf.GenerationConfig(do_sample=False, **rules)
        for part in model, tokenizer:
            part.save_pretrained(self.folder / "model")
        (self.folder / "text").write_text("a bad cafe\n" * 200)
        settings = "model.from=model data.name=text data.path=text train.out=run train.steps=2"
        (self.folder / "tune.yaml").write_text("data: {context: 8}")
        self.taper("train", "tune.yaml", *settings.split())
        saved = AutoTokenizer.from_pretrained(self.folder / "run")
        self.assertEqual((saved.eos_token, saved.chat_template), ("<turn>", "{{ 1 }}"))
        model = AutoModelForCausalLM.from_pretrained(self.folder / "run")
        ids = model.generate(**saved("a bad", return_tensors="pt"))[0]
        self.assertEqual(len(ids), 5 + 9)
        self.assertEqual(self.taper("generate", "run", "--prompt=a bad"), saved.decode(ids) + "\n")

    def test_a_classifier_of_characters_reads_texts_alike(self):
        (self.folder / "rows.csv").write_text("text,label\n" + "[good],yes\nBAD PAD,no\n" * 20)
        settings = "model.name=bert model.width=16 model.depth=1 data.path=rows.csv train.out=run"
        settings += " data.target=label data.max_length=12 optimizer.lr=0.01 train.epochs=3"
        self.taper("train", "text-classifier", *settings.split())
        classify = hf.pipeline("text-classification", str(self.folder / "run"), truncation=True)
        texts = ["[PAD] good", "BAD " * 9]
        (self.folder / "new").write_text("\n".join(texts))
        for text, line in zip(texts, self.taper("predict", "run", "new").splitlines(), strict=True):
            ours, (theirs,) = json.loads(line), classify(text)
            self.assertEqual(ours["label"], theirs["label"])
            self.assertAlmostEqual(ours["probability"], theirs["score"], 4)

    def test_a_model_of_characters_writes_the_same_text(self):
        folder, taper = self.folder, self.taper
        (folder / "text").write_text("one €uro, Two\n" * 200, encoding="utf-8")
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
