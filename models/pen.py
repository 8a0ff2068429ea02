"""Draws the kinds of digit that MNIST lacks, for train.py.

MNIST's writers were American: their 1 is a bare stem, their 7 has no crossbar, and their 4 is
seldom closed. Here a round pen follows the shapes that are written elsewhere, or with a mouse.
"""

import torch
from torch import Tensor
from torch.nn import functional

SIDE = 28
DIGIT_SIDE = 20  # MNIST fits each digit in a square of this side

# For each digit, its shapes. A point is "xy" on a grid of 0 to 9, with y downwards. A stroke is a
# smooth curve through its points, and "|" starts another, so it also makes a corner.
SHAPES = (
    (
        "40 03 06 49 96 93 40",
        "60 12 06 49 96 82 41",
        "30 04 28 69 95 71 21",
        "40 03 06 49 96 93 40|81 18",
        "00 09|09 99|99 90|90 00",
    ),
    (
        "50 59",
        "31 50|50 59",
        "13 60|60 69",
        "05 60|60 69",
        "04 42 70|70 69",
        "22 50|50 59|19 99",
        "14 50|50 59|29 89",
    ),
    (
        "02 40 82 55 09|09 99",
        "12 40 82 67 29 07 36 99",
        "13 21 50 82 46 19|19 48 99",
        "33 11 50 83 09|09 98",
        "10 80|80 09|09 99",
        "00 90|90 94|94 04|04 09|09 99",
    ),
    (
        "11 50 82 44|44 96 59 08",
        "10 60 82 24|24 75 97 59 09",
        "12 40 72 44|44 86 59 17",
        "10 80|80 34|34 85 87 49 08",
        "00 90|90 99|99 09|24 94",
    ),
    (
        "79 70|70 06|06 96",
        "79 70|70 04|04 94",
        "79 70|70 05|05 75",  # these three are flags: the bar stops at the stem
        "79 70|70 04|04 74",
        "79 70|70 13|13 74",
        "10 05|05 95|70 79",
        "00 04|04 84|80 89",
        "10 03 35 83|80 79",
        "50 06|06 96|64 69",
        "40 05|05 95|72 69",
    ),
    (
        "90 20|20 14|14 53 96 59 08",
        "80 10|10 14|14 74 97 69 09",
        "20 14|14 64 87 49 08|31 90",
        "20 14|14 54 86 59 18|40 90",
        "90 31 23 75 87 49 08",
        "90 00|00 04|04 94|94 99|99 09",
    ),
    (
        "70 22 06 49 87 55 16",
        "81 50 13 17 49 87 64 15",
        "60 15 18 59 87 55 16",
        "50 06 39 97 75 37 39",
        "90 00|00 09|09 99|99 94|94 04",
    ),
    (
        "00 90|90 39",
        "00 90|90 54 49",
        "02 00|00 90|90 49",
        "03 10|10 80|80 79",
        "00 90|90 39|25 95",
        "01 30 51 90|90 49|35 85",
        "02 00|00 90|90 49|35 95",
    ),
    (
        "50 12 54 97 49 07 44 82 50",
        "81 40 12 55 77 49 17 45 91",
        "40 12 44 82 40|44 07 49 97 44",
        "40 22 43 72 40|43 06 49 96 43",
        "00 09|09 99|99 90|90 00|04 94",
    ),
    (
        "81 40 02 34 82|81 89",
        "81 40 02 44 82|81 59",
        "82 40 02 45 83|82 86 59 18",
        "81 40 12 44 82|81 85 78 49 09",
        "93 50 12 35 93|93 66 29",
        "94 04|04 00|00 90|90 99|99 09",
    ),
)

JITTER = 0.35  # standard deviation of each point's place on the grid
ASPECTS = (0.45, 1.0)  # the grid's width over its height
SLANTS = (-0.1, 0.3)  # more people lean to the right
PENS = (1.8, 3.4)  # widths in pixels, around the 2.5 that the digit finder gives a thin line
DOTS = 64  # along a stroke: enough to overlap

UNDERLINE_GAPS = (0.0, 3.0)  # pixels from the digit's lowest ink to the middle of the line
UNDERLINE_OVERHANGS = (0.0, 5.0)  # pixels beyond the digit, on each side
UNDERLINE_MARGIN = 6  # pixels of paper added all round to make room


def between(limits: tuple[float, float], *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(*limits)


def curve_matrix(points: int) -> Tensor:
    """(DOTS, points): each point's share in each dot of a smooth curve through them all."""
    one_each = torch.eye(points).reshape(points, 1, 1, points)
    shares = functional.interpolate(one_each, (1, DOTS), mode="bicubic", align_corners=True)
    return shares.reshape(points, DOTS).T


def trace(dots: Tensor, pens: Tensor, side: int) -> Tensor:
    """(count, 1, side, side), from dots (count, dots, 2) of x and y, and pen widths (count, 1)."""
    pixels = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1).float()
    distance = torch.cat([torch.cdist(pixels[None], some).amin(dim=2) for some in dots.split(64)])
    return (pens / 2 + 0.5 - distance).clamp(0, 1).reshape(-1, 1, side, side)


def extent(images: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the last x and y that hold ink, each (count, 2)."""
    inked = torch.stack([images[:, 0].amax(dim=1), images[:, 0].amax(dim=2)], dim=1) > 0.3
    last = images.shape[-1] - 1
    return inked.int().argmax(dim=2), last - inked.flip(2).int().argmax(dim=2)


def in_mnist_form(images: Tensor) -> Tensor:
    """(count, 1, 28, 28): fits the ink in 20 x 20, with its centre of mass on pixel (14, 14)."""
    side = images.shape[-1]
    first, last = extent(images)
    step = (last - first + 1).amax(dim=1) / DIGIT_SIDE  # old pixels to a new one
    mass = torch.stack([images[:, 0].sum(dim=1), images[:, 0].sum(dim=2)], dim=1)
    centre = (mass * torch.arange(side)).sum(dim=2) / mass.sum(dim=2)

    offsets = torch.arange(SIDE) - SIDE // 2
    places = torch.cartesian_prod(offsets, offsets).flip(1) * step[:, None, None] + centre[:, None]
    grid = (2 * places / (side - 1) - 1).reshape(-1, SIDE, SIDE, 2)
    return functional.grid_sample(images, grid, "bicubic", align_corners=True).clamp(0, 1)


def draw(shape: str, count: int) -> Tensor:
    """(count, 1, 28, 28): one shape in that many hands. Strokes that share a point stay joined."""
    strokes = [stroke.split() for stroke in shape.split("|")]
    places = {
        point: torch.tensor([float(point[0]), float(point[1])]) + JITTER * torch.randn(count, 2)
        for stroke in strokes
        for point in stroke
    }
    curves = [
        curve_matrix(len(stroke)) @ torch.stack([places[point] for point in stroke], dim=1)
        for stroke in strokes
    ]
    x, y = torch.cat(curves, dim=1).unbind(dim=2)
    x = x * between(ASPECTS, count, 1) - y * between(SLANTS, count, 1)

    dots, pens = torch.stack([x, y], dim=2), between(PENS, count, 1)
    low, high = dots.amin(dim=1, keepdim=True), dots.amax(dim=1, keepdim=True)
    scale = (DIGIT_SIDE - pens[:, None]) / (high - low).amax(dim=2, keepdim=True)
    return in_mnist_form(trace((dots - (low + high) / 2) * scale + SIDE / 2, pens, SIDE))


def underline(images: Tensor) -> Tensor:
    """The digit finder removes a line that stands clear or juts out. This teaches the others."""
    images = functional.pad(images, (UNDERLINE_MARGIN,) * 4)
    count, (first, last) = len(images), extent(images)
    overhang = between(UNDERLINE_OVERHANGS, count, 2)
    x = torch.stack([first[:, 0] - overhang[:, 0], last[:, 0] + overhang[:, 1]], dim=1)
    y = last[:, 1:] + between(UNDERLINE_GAPS, count, 1) + between((-1, 1), count, 2)
    dots = curve_matrix(2) @ torch.stack([x, y], dim=2)
    line = trace(dots, between(PENS, count, 1), images.shape[-1])
    return in_mnist_form(torch.maximum(images, line))
