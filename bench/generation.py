#!/usr/bin/env python3
"""GPT-2's greedy tokens a second, beside transformers. Run this with a Python that has that."""

import statistics
import subprocess
import sys
import time

import transformers

MODEL, PROMPT, TOKENS, ROUNDS = "openai-community/gpt2", "Once upon a time", 128, 5


def taper_seconds(taper: str) -> float:
    """From the prompt's first byte, which is written with the first token, to the last."""
    command = [taper, "generate", f"hf:{MODEL}", "--prompt", PROMPT, "--temperature", "0"]
    command += ["--max-tokens", str(TOKENS + 1)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        times = [time.perf_counter() for _ in iter(lambda: process.stdout.read(4096), b"")]  # type: ignore[union-attr]
    if process.returncode != 0:
        sys.exit("taper generate failed")
    return times[-1] - times[0]


def main() -> None:
    transformers.logging.set_verbosity_error()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids

    def their_seconds() -> float:
        start = time.perf_counter()
        written = model.generate(ids, do_sample=False, max_new_tokens=TOKENS)
        assert written.size(1) == ids.size(1) + TOKENS, "the text ended early"
        return time.perf_counter() - start

    their_seconds()
    pairs = [(taper_seconds(sys.argv[1]), their_seconds()) for _ in range(ROUNDS)]
    ours, theirs = (TOKENS / statistics.median(side) for side in zip(*pairs))
    ratio = statistics.median(b / a for a, b in pairs)
    print(
        f"GPT-2 writes {ours:.1f} tokens a second, and in transformers {theirs:.1f}: {ratio:.2f}x"
    )


if __name__ == "__main__":
    main()
