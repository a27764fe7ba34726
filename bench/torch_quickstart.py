#!/usr/bin/env python3
"""The recipe fashion-cnn in PyTorch, with its best settings and the whole dataset in memory."""

import gzip
from pathlib import Path

import torch
import torch.nn.functional as F
from torch_steps import cnn

FOLDER = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH, RATE = 3, 64, 3e-3


def read(name: str, header: int) -> torch.Tensor:
    data = bytearray(gzip.decompress((FOLDER / name).read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header)


def split(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = read(f"{name}-images-idx3-ubyte.gz", 16).view(-1, 28, 28, 1).permute(0, 3, 1, 2)
    return images, read(f"{name}-labels-idx1-ubyte.gz", 8).long()


def main() -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    (images, labels), (test_images, test_labels) = split("train"), split("t10k")
    model = cnn().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, fused=True)
    steps = EPOCHS * len(labels.split(BATCH))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for _ in range(EPOCHS):
        model.train()
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            F.cross_entropy(model(images[batch] / 255), labels[batch]).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.inference_mode():
            logits = torch.cat([model(batch / 255) for batch in test_images.split(BATCH)])
        print(f"accuracy {100 * (logits.argmax(1) == test_labels).float().mean():.2f}%")


if __name__ == "__main__":
    main()
