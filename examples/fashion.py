#!/usr/bin/env python3
"""A model of your own: trains a small network on Fashion-MNIST, and writes it for tensorf.

    python3 examples/fashion.py /usr/share/datasets/fashion-mnist fashion.safetensors

docs/recipes.md says what to do with the file.
"""

import argparse
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models"))

from export import export
from train import read_idx

CLASSES = "T-shirt,trousers,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot".split(",")
SCALE, OFFSET = 2 / 255, -1.0  # pixels from 0 to 255 become inputs from -1 to 1
EPOCHS, BATCH = 2, 250


def read(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    """The inputs (images, 784) and their labels (images)."""
    pixels = read_idx(folder / f"{part}-images-idx3-ubyte.gz")
    labels = read_idx(folder / f"{part}-labels-idx1-ubyte.gz")
    return pixels.flatten(1) * SCALE + OFFSET, labels.long()


def trained(x: Tensor, labels: Tensor) -> nn.Module:
    network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, len(CLASSES)))
    optimiser = torch.optim.Adam(network.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(network(x[rows]), labels[rows]))
            optimiser.step()
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a network on Fashion-MNIST and export it.")
    parser.add_argument("data", type=Path, help="the folder with the four gzipped IDX files")
    parser.add_argument("output", type=Path, metavar="OUT.safetensors")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    try:
        x, labels = read(arguments.data, "t10k")
        network = trained(*read(arguments.data, "train"))
        export(network, x, arguments.output, pixels=(SCALE, OFFSET), labels=CLASSES)
    except OSError as error:
        sys.exit(f"{error.filename or arguments.data}: {error.strerror or error}")
    correct = int((network(x).argmax(dim=1) == labels).sum())
    print(f"PyTorch: accuracy {100 * correct / len(x):.2f} % ({correct} of {len(x)})")


if __name__ == "__main__":
    main()
