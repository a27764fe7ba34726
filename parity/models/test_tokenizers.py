"""Ids and decoded text beside those of the `tokenizers` library. Needs the hub, or its cache.

TAPER_PARITY_TEXT names a large text to encode; by default it is the project's documents.
"""

import ctypes
import json
import os
import random
import sys
import tempfile
import unicodedata
import unittest
from functools import cache
from pathlib import Path

import numpy
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from binding import ROOT, call, taper  # noqa: E402

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
PUBLISHED = [
    GPT2,
    BERT,
    "google-bert/bert-base-cased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sentence-transformers/all-MiniLM-L6-v2",
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SAMPLES = [
    "",
    " ",
    "Hello, world! I'm sure they've DON'T it's 12345.678 ; do not ' x",
    "Crème brûlée, naïve façade, e\u0301 a\u0323\u0307\u0301\u0316, ÅÅ İstanbul ΟΔΟΣ ǅ ẞ ﬁ ½ ﷺ",
    "👩\u200d👩\u200d👧\u200d👦 🇳🇱 👍🏽 ❤️ 🫠 🙂🙂",
    "深度学习，很好。日本語のテキスト ｶﾞ 한국어 \u1100\u1161\u11a8 \uac00\u11a7 𠀀𫠠",
    "ไทย हिन्दी مرحبا",
    " a  b\t\tc\r\n\r\n d \n\u00a0e\u2003\u2028f\u3000\u180e \u180e",
    "\u200bg\x0b\x0c\x1c\x85\ufeff   ",
    "\x00a\x00 \x04\x13\x7f \ufffd \ue000 \U0010ffff \U00040000 soft\xadhyphen",
    "<|endoftext|>a <|im_start|>user\n[CLS] [MASK][SEP] [mask] <|endoftext| [UNK]",
    "a" * 100 + " " + "a" * 101 + " " + "é" * 100 + " " + "ab" * 500 + " " * 300 + "=" * 301,
]


@cache
def stable_characters():
    """Those of Unicode 3.2 whose category has lasted. The library's tables are of several versions
    of Unicode, and so are the system's, so they disagree on some of the others."""
    old = unicodedata.ucd_3_2_0
    characters = map(chr, range(0x30000))
    return [
        c
        for c in characters
        if old.category(c) == unicodedata.category(c) and old.category(c) not in ("Cn", "Cs")
    ]


@cache
def random_texts():
    """Each category is as likely as any other, and mixed with what the patterns look for."""
    generator = random.Random(0)
    groups = {}
    for c in stable_characters():
        groups.setdefault(unicodedata.category(c), []).append(c)
    common = [*"  \n\r\t'.,-017aAsé", "'ll", "'S", " the", "ing", "[SEP]", "<|endoftext|>", "🙂"]
    pools = [*groups.values()] + [common] * len(groups)
    return [
        "".join(generator.choice(generator.choice(pools)) for _ in range(generator.randrange(80)))
        for _ in range(300)
    ]


@cache
def large_text():
    named = os.environ.get("TAPER_PARITY_TEXT")
    paths = [Path(named)] if named else sorted((ROOT / "docs").glob("*.md"))
    return "".join(path.read_bytes().decode() for path in paths)


@cache
def path_of(name):
    return hf_hub_download(name, "tokenizer.json")


def reference(name):
    """As in `transformers`, the file's own truncation and padding are off."""
    theirs = Tokenizer.from_file(path_of(name))
    theirs.no_truncation()
    theirs.no_padding()
    return theirs


@cache
def small_bpe():
    theirs = Tokenizer(models.BPE(unk_token="<unk>"))
    trainer = trainers.BpeTrainer(vocab_size=2500, special_tokens=["<unk>"], show_progress=False)
    texts = [text.replace("\0", "") for text in SAMPLES + random_texts()[:150]]
    theirs.train_from_iterator(texts, trainer)
    return theirs.to_str()


def as_list(x):
    return numpy.from_dlpack(x).tolist()


def encode(ours, text, **options):
    return as_list(call("tokenizer_encode", ours, text, length=len(text.encode()), **options))


def decode(ours, ids, skip):
    """The binding's text ends at the first zero, so the whole length comes with it."""
    length, row = ctypes.c_int64(), taper.from_dlpack(numpy.array(ids, numpy.int64))
    address = ctypes.addressof(length)
    text = call("tokenizer_decode", ours, row, skip_special_tokens=skip, length=address)
    return text, length.value


def c_strings(texts):
    return (ctypes.c_char_p * len(texts))(*[text.encode() for text in texts])


class Tokenizers(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = f"{folder.name}/tokenizer.json"

    def own(self, ours):
        self.addCleanup(call, "tokenizer_free", ours)
        return ours

    def load(self, theirs):
        theirs.save(self.path)
        return self.own(call("tokenizer_load", self.path))

    def assert_same(self, actual, expected, label):
        """assertEqual's report would take minutes on long lists."""
        if actual != expected:
            pairs = enumerate(zip(actual, expected))
            i = next((i for i, (a, b) in pairs if a != b), min(len(actual), len(expected)))
            self.fail(f"{label!a:.900} at {i}: {actual[i : i + 9]!a}, not {expected[i : i + 9]!a}")

    def check_decoding(self, ours, theirs, ids, skip):
        expected = theirs.decode(ids, skip_special_tokens=skip)
        text, length = decode(ours, ids, skip)
        self.assert_same(text, expected.partition("\0")[0], ids[:50])
        self.assertEqual(length, len(expected.encode()))

    def check(self, ours, theirs, texts):
        for i, (text, expected) in enumerate(zip(texts, theirs.encode_batch_fast(texts))):
            self.assert_same(encode(ours, text), expected.ids, text)
            self.check_decoding(ours, theirs, expected.ids, skip=i % 2 == 1)

    def check_variant(self, **parts):
        """A small BPE, whose merges cross any boundary that a pre-tokenizer does not make."""
        theirs = Tokenizer.from_str(small_bpe())
        for name, part in parts.items():
            setattr(theirs, name, part)
        with self.subTest(str(parts)):
            self.check(self.load(theirs), theirs, SAMPLES + random_texts()[:40])

    def test_published_tokenizers(self):
        every_character = "a".join(stable_characters()[::7])
        for name in PUBLISHED:
            with self.subTest(name):
                theirs = reference(name)
                path = call("hub_file", f"hf:{name}", "tokenizer.json")
                ours = self.own(call("tokenizer_load", path))
                self.check(ours, theirs, [*SAMPLES, *random_texts(), every_character, large_text()])
                size = theirs.get_vocab_size()
                self.assertEqual(call("tokenizer_vocab_size", ours), size)
                self.check_decoding(
                    ours, theirs, random.Random(0).choices(range(size), k=999), True
                )
                for id in [*range(0, size, 499), size - 1]:
                    token = call("tokenizer_id_to_token", ours, id)
                    self.assertEqual(token, theirs.id_to_token(id))
                    self.assertEqual(call("tokenizer_token_to_id", ours, token), id)

    def test_the_style_of_llama_3_and_qwen(self):
        """GPT-2's vocabulary, without some merges, so that ignoring them makes a difference."""
        description = json.loads(reference(GPT2).to_str())
        del description["model"]["merges"][::9]
        for is_llama in True, False:
            description["model"]["ignore_merges"] = is_llama
            theirs = Tokenizer.from_str(json.dumps(description))
            words = LLAMA3_WORDS if is_llama else LLAMA3_WORDS.replace("{1,3}", "")
            theirs.pre_tokenizer = pre.Sequence(
                [pre.Split(Regex(words), "isolated"), pre.ByteLevel(False, use_regex=False)]
            )
            if is_llama:
                theirs.add_special_tokens(["<s>"])
                start = processors.TemplateProcessing("<s> $A", None, [("<s>", 50257)])
                theirs.post_processor = processors.Sequence([processors.ByteLevel(), start])
            else:
                theirs.normalizer = norm.NFC()
            self.check(self.load(theirs), theirs, [*SAMPLES, *random_texts(), large_text()])

    def test_normalizers(self):
        for part in [
            *[norm.NFC(), norm.NFD(), norm.NFKC(), norm.NFKD(), norm.Lowercase()],
            norm.Sequence([norm.NFD(), norm.StripAccents()]),
            norm.BertNormalizer(False, False, strip_accents=True, lowercase=False),
            norm.BertNormalizer(strip_accents=False),
        ]:
            self.check_variant(normalizer=part, pre_tokenizer=pre.ByteLevel(use_regex=False))
            self.check_variant(normalizer=part)

    def test_pre_tokenizers(self):
        for part in pre.Whitespace(), pre.WhitespaceSplit(), pre.Digits(False), pre.ByteLevel(True):
            self.check_variant(pre_tokenizer=part)
        for how in "removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous":
            self.check_variant(pre_tokenizer=pre.Punctuation(how))
            for pattern, invert in (".", False), (Regex(r"[\s\d]"), True), (Regex("a*"), False):
                self.check_variant(pre_tokenizer=pre.Split(pattern, how, invert))

    def test_fused_unknowns_and_whole_words(self):
        description = json.loads(small_bpe())["model"]
        vocabulary, merges = description["vocab"], [tuple(pair) for pair in description["merges"]]
        fused = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True))
        words = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
        for theirs in fused, words:
            theirs.pre_tokenizer, theirs.decoder = pre.Whitespace(), decoders.Fuse()
            self.check(self.load(theirs), theirs, random_texts()[130:200])

    def test_added_tokens(self):
        theirs = Tokenizer.from_str(small_bpe())
        theirs.normalizer = norm.Lowercase()
        theirs.add_special_tokens([AddedToken("<L>", lstrip=True), AddedToken("<R>", rstrip=True)])
        theirs.add_tokens([AddedToken("Word", single_word=True), "<x>", "<x>>", "é é", "a"])
        theirs.add_tokens([AddedToken("Raw", normalized=False, lstrip=True, rstrip=True)])
        parts = [
            "<L>",
            "<R>",
            "<l>",
            "word",
            "WORD",
            "<X>",
            "Raw",
            "raw",
            "É É",
            *"  \n\u3000_é.>a",
        ]
        generator = random.Random(0)
        texts = ["".join(generator.choices(parts, k=12)) for _ in range(300)]
        self.check(self.load(theirs), theirs, texts)

    def test_pairs_truncation_and_padding(self):
        theirs = reference(BERT)
        sep, cls = ("[SEP]", 102), ("[CLS]", 101)
        texts = ["one two " * a + "x" * (a % 2) for a in range(7) for _ in range(5)]
        pairs = texts[::7] * 7
        arrays = c_strings(texts), c_strings(pairs)
        for processor in [
            theirs.post_processor,
            processors.BertProcessing(sep, cls),
            processors.RobertaProcessing(sep, cls),
            processors.ByteLevel(),
        ]:
            theirs.post_processor = processor
            ours = self.load(theirs)
            for limit in range(9, 26):
                special, paired, left, fixed = limit % 3 > 0, limit % 5 > 0, limit > 19, limit > 22
                theirs.enable_truncation(limit)
                theirs.enable_padding(
                    direction="left" if left else "right", length=limit if fixed else None
                )
                inputs = list(zip(texts, pairs)) if paired else texts
                expected = theirs.encode_batch(inputs, add_special_tokens=special)
                options = dict(add_special_tokens=special, max_length=limit, pad_left=left)
                options |= dict(pad_to_max_length=fixed, pairs=paired * ctypes.addressof(arrays[1]))
                batch = call("tokenizer_encode_batch", ours, arrays[0], len(texts), **options)
                for field, actual in zip(["ids", "attention_mask", "type_ids"], batch):
                    rows = [getattr(row, field) for row in expected]
                    self.assert_same(as_list(actual), rows, f"{field}, {options}, {processor}")

    def test_a_stream_gives_the_librarys_text(self):
        for name in GPT2, BERT:
            theirs, ours = reference(name), self.own(call("tokenizer_load", path_of(name)))
            stream = call("tokenizer_stream_new", ours)
            self.addCleanup(call, "tokenizer_stream_free", stream)
            for text in SAMPLES[2:9]:
                ids = theirs.encode(text).ids[:-1]
                pieces = [call("tokenizer_stream_step", stream, id) for id in ids]
                pieces.append(call("tokenizer_stream_finish", stream))
                self.assertEqual("".join(pieces), theirs.decode(ids))

    def test_the_library_loads_our_characters(self):
        text = large_text()[:50000] + "".join(SAMPLES).replace("\0", "")
        ours = self.own(call("tokenizer_characters", text))
        call("tokenizer_save", ours, self.path)
        theirs = Tokenizer.from_file(self.path)
        self.assertEqual(theirs.get_vocab(), {c: id for id, c in enumerate(sorted(set(text)))})
        self.check(ours, theirs, [text])
        self.assert_same(theirs.decode(encode(ours, text)), text, "the round trip")


if __name__ == "__main__":
    unittest.main()
