"""Trains the shipped digit reader, 784-256-128-10, on MNIST.

    python3 models/train.py [MNIST_FOLDER] [-o models/digits.safetensors] [--device cuda]

A network this small knows nothing of shape, so every epoch shows it each digit newly turned,
stretched, wobbled and thickened, and pen.py adds the shapes that MNIST lacks. Settings are judged
on a validation split of the training set; the test set is opened only with --test, after the model
is written. Read model_file.py next.
"""

import argparse
import gzip
import math
import struct
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import model_file
import pen
import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = pen.SIDE
WIDTHS = (SIDE * SIDE, 256, 128, 10)
PIXELS = model_file.PixelScaling(1 / 255)  # paper stays zero, which the fast kernel skips

SEED = 1
VALIDATION_SIZE = 5000  # measures an accuracy near 99 % to about a tenth of a point
EPOCHS = 600
BATCH = 1024
PEAK_LEARNING_RATE = 8e-3
WEIGHT_DECAY = 0.1
SPARSITY_PENALTY = 0.5  # on the mean hidden value: the fast kernel skips hidden zeros too

# The largest distortions, which leave a digit legible. Lengths are in pixels.
MAX_TURN = math.radians(12)
MAX_STRETCH = 0.12
MAX_SHEAR = 0.2
MAX_SHIFT = 1.5
WOBBLE = 0.8  # standard deviation of the displacement at each knot
WOBBLE_KNOTS = 6  # along each side, so a stroke bends over about five pixels
MAX_WIDTH_CHANGE = 0.5  # the most that keeps darker greys darker

# MNIST's writers were American, and their 1 is a bare stem. Much of the world starts it with an
# upstroke, which a network that has never seen one takes for the bar of a 7.
UPSTROKE_COPIES = 2500
UPSTROKE_LENGTHS = (4.0, 12.0)
UPSTROKE_ANGLES = (math.radians(25), math.radians(58))  # from straight down; a 7's bar is near 90

DRAWN_PER_DIGIT = 1500
UNDERLINED_COPIES = 2500

CHECK_ROWS = 4
CHECK_STEPS = 500
CHECK_FLOOR = 0.05  # an input or a hidden value this large shows in the outputs


@dataclass(frozen=True)
class Layer:
    """y = activation(x · weightᵀ + bias)"""

    weight: Tensor  # (outputs, inputs)
    bias: Tensor  # (outputs)
    activation: str  # "relu" or "none"


def forward(layers: list[Layer], x: Tensor) -> Tensor:
    for layer in layers:
        x = functional.linear(x, layer.weight, layer.bias)
        x = torch.relu(x) if layer.activation == "relu" else x
    return x


@dataclass(frozen=True)
class Digits:
    images: Tensor  # (count, 1, 28, 28), from 0 for paper to 1 for ink
    labels: Tensor  # (count)

    def __getitem__(self, rows: Tensor) -> "Digits":
        return Digits(self.images[rows], self.labels[rows])

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Digits") -> "Digits":
        images = torch.cat([self.images, other.images])
        return Digits(images, torch.cat([self.labels, other.labels]))


def read_idx(path: Path) -> Tensor:
    """An IDX file of bytes is 0, 0, 8, the rank, a big-endian size for each axis, the values."""
    data = bytearray(gzip.decompress(path.read_bytes()))
    rank = data[3]
    shape = struct.unpack_from(f">{rank}I", data, offset=4)
    return torch.frombuffer(data, dtype=torch.uint8, offset=4 + 4 * rank).reshape(shape)


def read_digits(folder: Path, part: str) -> Digits:
    device = torch.get_default_device()
    pixels = read_idx(folder / f"{part}-images-idx3-ubyte.gz").unsqueeze(1).to(device)
    labels = read_idx(folder / f"{part}-labels-idx1-ubyte.gz").to(device)
    return Digits(pixels * PIXELS.scale + PIXELS.offset, labels.long())


def uniform(limit: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-limit, limit)


def random_affine_maps(count: int) -> Tensor:
    """(count, 2, 3), in grid_sample's coordinates, where an image is two units wide."""
    turn, shear = uniform(MAX_TURN, count), uniform(MAX_SHEAR, count)
    rows = [turn.cos(), shear - turn.sin(), turn.sin(), turn.cos()]
    linear = torch.stack(rows, dim=1).reshape(count, 2, 2) * (1 + uniform(MAX_STRETCH, count, 2, 1))
    return torch.cat([linear, uniform(MAX_SHIFT * 2 / SIDE, count, 2, 1)], dim=2)


def interpolation_matrix() -> Tensor:
    """(knots², 28²): each knot's smooth share in each pixel. One product then wobbles a batch."""
    one_knot_each = torch.eye(WOBBLE_KNOTS**2).reshape(-1, 1, WOBBLE_KNOTS, WOBBLE_KNOTS)
    return functional.interpolate(one_knot_each, SIDE, mode="bicubic").flatten(1)


def warp(images: Tensor, interpolation: Tensor) -> Tensor:
    count = len(images)
    grid = functional.affine_grid(random_affine_maps(count), list(images.shape), False)
    knots = torch.randn(count, 2, WOBBLE_KNOTS**2) * (WOBBLE * 2 / SIDE)
    wobble = (knots @ interpolation).transpose(1, 2).reshape(grid.shape)
    return functional.grid_sample(images, grid + wobble, align_corners=False)


def vary_stroke_width(images: Tensor) -> Tensor:
    """Moves the grey level at which a stroke's soft edge ends, as another pen would."""
    change = uniform(MAX_WIDTH_CHANGE, len(images), 1, 1, 1)
    return (images + 2 * change * images * (1 - images)).clamp(0, 1)


def with_upstroke(one: Tensor) -> Tensor:
    """(28, 28): adds a line down and left from the top of the stem, and centres the mass again."""
    places = torch.cartesian_prod(torch.arange(SIDE), torch.arange(SIDE)).float()  # (784, 2): y, x
    inked = places[one.flatten() > 0.5]
    top = inked[inked[:, 0] <= inked[0, 0] + 1].mean(dim=0)
    angle = torch.empty(()).uniform_(*UPSTROKE_ANGLES)
    length = float(torch.empty(()).uniform_(*UPSTROKE_LENGTHS))
    direction = torch.stack([angle.cos(), -angle.sin()])

    along = ((places - top) @ direction).clamp(0, length)
    distance = (places - top - along[:, None] * direction).square().sum(dim=1).sqrt()
    half_width = one.sum() / 20 / 2  # the stem is 20 pixels long
    ink = torch.maximum(one.flatten(), (half_width + 0.3 - distance).clamp(0, 1))
    shift = (SIDE // 2 - ink @ places / ink.sum()).round()
    return ink.reshape(SIDE, SIDE).roll((int(shift[0]), int(shift[1])), dims=(0, 1))


def ones_with_upstrokes(digits: Digits) -> Digits:
    ones = digits[(digits.labels == 1).nonzero().flatten()[:UPSTROKE_COPIES]]
    copies = torch.stack([with_upstroke(image[0]) for image in ones.images]).unsqueeze(1)
    return Digits(copies, ones.labels)


def drawn_digits() -> Digits:
    images, labels = [], []
    for digit, shapes in enumerate(pen.SHAPES):
        for shape in shapes:
            images.append(pen.draw(shape, DRAWN_PER_DIGIT // len(shapes)))
            labels.append(torch.full((len(images[-1]),), digit))
    return Digits(torch.cat(images), torch.cat(labels))


def with_other_hands(mnist: Digits) -> Digits:
    digits = mnist + ones_with_upstrokes(mnist) + drawn_digits()
    some = digits[torch.randperm(len(digits))[:UNDERLINED_COPIES]]
    return digits + Digits(pen.underline(some.images), some.labels)


class Network(nn.Module):
    """The perceptron as it trains, with a batch normalisation that layers() folds away."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = [nn.Linear(a, b, bias=False) for a, b in pairwise(WIDTHS[:-1])]
        self.norms = [nn.BatchNorm1d(width) for width in WIDTHS[1:-1]]
        self.last = nn.Linear(WIDTHS[-2], WIDTHS[-1])
        self.trained = nn.ModuleList([*self.hidden, *self.norms])

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        activity = torch.zeros(())
        for linear, norm in zip(self.hidden, self.norms, strict=True):
            x = torch.relu(norm(linear(x)))
            activity = activity + x.mean()
        return functional.cross_entropy(self.last(x), labels) + SPARSITY_PENALTY * activity

    @torch.no_grad()
    def layers(self) -> list[Layer]:
        hidden = [fold(linear, norm) for linear, norm in zip(self.hidden, self.norms, strict=True)]
        return [*hidden, Layer(self.last.weight.clone(), self.last.bias.clone(), "none")]


def fold(linear: nn.Linear, norm: nn.BatchNorm1d) -> Layer:
    """After training, a normalisation is only a scale and a shift for each output."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return Layer(linear.weight * scale[:, None], norm.bias - norm.running_mean * scale, "relu")


def train(training: Digits, validation: Digits, epochs: int) -> list[Layer]:
    network = Network()
    batches = len(training) // BATCH
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, PEAK_LEARNING_RATE, total_steps=epochs * batches, pct_start=0.1
    )
    interpolation = interpolation_matrix()

    for epoch in range(1, epochs + 1):
        shuffled = training[torch.randperm(len(training))[: batches * BATCH]]
        inputs = vary_stroke_width(warp(shuffled.images, interpolation)).flatten(1)
        for x, labels in zip(inputs.split(BATCH), shuffled.labels.split(BATCH), strict=True):
            optimiser.zero_grad()
            torch.autograd.backward(network.loss(x, labels))
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch}: validation {score(network.layers(), validation)}", file=sys.stderr)
    return network.layers()


def hidden_values(layers: list[Layer], x: Tensor) -> list[Tensor]:
    return [forward(layers[:depth], x) for depth in range(1, len(layers))]


def score(layers: list[Layer], digits: Digits) -> str:
    x = digits.images.flatten(1)
    accuracy = (forward(layers, x).argmax(dim=1) == digits.labels).float().mean()
    zeros = [f"{(values == 0).float().mean():.0%}" for values in hidden_values(layers, x)]
    return f"{accuracy:.2%} right, hidden zeros {' and '.join(zeros)}"


def clear_dead_units(layers: list[Layer], digits: Digits) -> None:
    """Zeros the weights into and out of each hidden unit that no digit wakes.

    Weight decay leaves those near 1e-15, and the GPU's fused kernels decline a layer that has such
    weights beside ordinary ones, unless whole rows and columns are zero.
    """
    for depth, values in enumerate(hidden_values(layers, digits.images.flatten(1))):
        dead = values.amax(dim=0) == 0
        layers[depth].weight[dead] = 0
        layers[depth].bias[dead] = 0
        layers[depth + 1].weight[:, dead] = 0


def choose_check_inputs(layers: list[Layer]) -> Tensor:
    """Noise, tuned until some row wakes each hidden unit it can: a silent unit goes unchecked."""
    x = torch.rand(CHECK_ROWS, WIDTHS[0], requires_grad=True)
    optimiser = torch.optim.Adam([x], lr=0.02)
    for _ in range(CHECK_STEPS):
        before_relu = [
            functional.linear(forward(layers[:depth], x), layer.weight, layer.bias)
            for depth, layer in enumerate(layers[:-1])
        ]
        best_row = torch.cat(before_relu, dim=1).amax(dim=0)
        optimiser.zero_grad()
        torch.autograd.backward(torch.relu(CHECK_FLOOR - best_row).sum())
        optimiser.step()
        x.detach().clamp_(CHECK_FLOOR, 1)
    return x.detach()


def as_array(tensor: Tensor) -> model_file.Array:
    return tensor.cpu().numpy()


def save(path: Path, layers: list[Layer]) -> None:
    x = choose_check_inputs(layers)
    stored = [
        model_file.Layer("linear", as_array(layer.weight), as_array(layer.bias), layer.activation)
        for layer in layers
    ]
    source = f"PyTorch {torch.__version__}"
    model = model_file.Model(stored, as_array(x), as_array(forward(layers, x)), source, PIXELS)
    model_file.write_model(path, model)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Train the digit reader on MNIST.")
    parser.add_argument(
        "mnist", nargs="?", type=Path, default="data/mnist", help="folder of the four IDX .gz files"
    )
    parser.add_argument("-o", "--output", type=Path, default="models/digits.safetensors")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--test", action="store_true", help="score the result on the test set")
    arguments = parser.parse_args()
    if not (arguments.mnist / "train-images-idx3-ubyte.gz").is_file():
        parser.error(f"{arguments.mnist} does not hold MNIST; `make mnist` downloads it")
    if not arguments.output.parent.is_dir():
        parser.error(f"there is no folder {arguments.output.parent} to write the model in")
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU; leave out --device cuda")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    torch.set_default_device(arguments.device)
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # the order of a sum, and so the last bits, depend on the threads

    digits = read_digits(arguments.mnist, "train")
    order = torch.randperm(len(digits))
    validation, training = digits[order[:VALIDATION_SIZE]], digits[order[VALIDATION_SIZE:]]
    layers = train(with_other_hands(training), validation, arguments.epochs)
    clear_dead_units(layers, training)
    save(arguments.output, layers)

    print(f"{arguments.output}: validation {score(layers, validation)}")
    if arguments.test:
        print(f"{arguments.output}: test {score(layers, read_digits(arguments.mnist, 't10k'))}")


if __name__ == "__main__":
    main()
