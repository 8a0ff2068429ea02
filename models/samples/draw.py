"""Draws the ten sample pictures, each in a different one of the conditions that real ones have.

    python3 models/samples/draw.py [FOLDER]

A digit is a few pen strokes, and a stroke is a smooth curve through a few points. Paper, light and
camera are imitated with arithmetic on arrays.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageDraw

Array = NDArray[np.float64]
Colour = tuple[int, int, int]
Point = tuple[float, float]

SEED = 1
OVERSAMPLING = 4  # Pillow's lines have hard edges, so they are drawn large and shrunk
JPEG_QUALITY = 75
QUARTER_TURN_CLOCKWISE = 6  # EXIF's code for a phone held upright

# Points are (x, y) in hundredths of the digit's height, from its top left. A corner ends a stroke.
# fmt: off
STROKES: dict[int, list[list[Point]]] = {
    0: [[(38, 0), (12, 16), (2, 58), (20, 97), (52, 88), (66, 42), (54, 6), (30, 4)]],
    1: [[(40, 0), (34, 48), (26, 100)]],
    2: [[(6, 22), (28, 1), (56, 10), (54, 44), (26, 78), (2, 98)], [(2, 98), (36, 94), (74, 97)]],
    3: [[(8, 10), (36, 0), (58, 16), (48, 38), (26, 47)],
        [(26, 47), (56, 54), (62, 80), (34, 99), (2, 88)]],
    4: [[(18, 0), (12, 30), (2, 58)], [(2, 58), (36, 57), (72, 53)],
        [(56, 4), (53, 50), (49, 100)]],
    5: [[(16, 4), (13, 24), (9, 45)], [(9, 45), (40, 41), (60, 64), (42, 95), (2, 91)],
        [(26, 5), (48, 2), (72, 0)]],
    6: [[(52, 0), (20, 24), (4, 68), (24, 99), (58, 86), (56, 58), (28, 56), (8, 76)]],
    7: [[(0, 4), (34, 3), (68, 0)], [(68, 0), (44, 46), (24, 100)]],
    8: [[(56, 12), (34, 0), (10, 16), (30, 45), (56, 74), (32, 100), (4, 80), (30, 48), (57, 14)]],
    9: [[(58, 10), (32, 0), (6, 22), (18, 47), (46, 38), (59, 10)],
        [(59, 10), (54, 52), (44, 100)]],
}
# fmt: on


def curve_through(points: list[Point]) -> Array:
    """Closely spaced points on a Catmull-Rom spline."""
    knots = np.array([points[0], *points, points[-1]], dtype=float)
    t = np.linspace(0, 1, 200)[:, None]
    pieces = [
        b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2
        for a, b, c, d in zip(knots, knots[1:], knots[2:], knots[3:], strict=False)
    ]
    return np.concatenate(pieces)


class Page:
    """A picture in the making: (height, width, 3), from 0 to 255."""

    def __init__(self, width: int, height: int, paper: Colour) -> None:
        self.width, self.height = width, height
        self.pixels: Array = np.full((height, width, 3), paper, dtype=float)
        self.y, self.x = np.mgrid[:height, :width].astype(float)
        self.random = np.random.default_rng(SEED)

    def strokes(self, digit: int, corner: Point, height: float, pen: float) -> Array:
        """How much of each pixel the digit covers, from 0 to 1."""
        mask = Image.new("L", (self.width * OVERSAMPLING, self.height * OVERSAMPLING))
        draw, radius = ImageDraw.Draw(mask), pen * OVERSAMPLING / 2
        for stroke in STROKES[digit]:
            for x, y in (curve_through(stroke) * height / 100 + corner) * OVERSAMPLING:
                draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=255)
        return np.asarray(mask.reduce(OVERSAMPLING), dtype=np.float64) / 255

    def paint(self, cover: Array, colour: Colour) -> None:
        self.pixels += cover[..., None] * (np.array(colour) - self.pixels)

    def rule(self, position: Array, spacing: float, colour: Colour) -> None:
        """Thin lines wherever the position is a multiple of the spacing."""
        distance = np.abs((position + spacing / 2) % spacing - spacing / 2)
        self.paint(np.clip(1.3 - distance, 0, 1), colour)

    def shade(self, depth: Array, softness: float, darkness: float) -> None:
        """A shadow wherever the depth is positive."""
        self.pixels *= 1 - darkness * (1 + np.tanh(depth / softness))[..., None] / 2

    def scan(self) -> Image.Image:
        return Image.fromarray(self.pixels.clip(0, 255).round().astype(np.uint8))

    def photograph(self) -> Image.Image:
        """Adds a small lens's dark corners and a small sensor's noise."""
        off_centre = (self.x / self.width - 0.5) ** 2 + (self.y / self.height - 0.5) ** 2
        self.pixels *= 1 - 0.5 * off_centre[..., None]
        self.pixels += self.random.normal(0, 2.5, (self.height, self.width, 1))
        return self.scan()


def shadow() -> Image.Image:
    page = Page(640, 480, (232, 226, 212))
    page.paint(page.strokes(0, (230, 120), 240, pen=6), (35, 35, 45))
    page.shade(page.x + 0.6 * page.y - 470, softness=18, darkness=0.55)
    return page.photograph()


def wide_canvas() -> Image.Image:
    page = Page(1600, 600, (255, 255, 255))
    page.paint(page.strokes(1, (1290, 90), 110, pen=4), (0, 0, 0))
    return page.scan()


def transparent() -> Image.Image:
    page = Page(300, 300, (0, 0, 0))  # so the clear pixels store black too, as the ink does
    cover = page.strokes(2, (80, 50), 190, pen=12)
    picture = page.scan()
    picture.putalpha(Image.fromarray((255 * cover).astype(np.uint8)))
    return picture


def ruled_paper() -> Image.Image:
    page = Page(560, 480, (240, 238, 228))
    page.rule(page.y - 0.04 * page.x, 52, (130, 160, 205))
    page.rule(page.x + 0.04 * page.y - 90, 1000, (220, 120, 120))
    page.paint(page.strokes(3, (230, 130), 210, pen=4), (30, 45, 140))
    return page.photograph()


def pencil_on_squares() -> Image.Image:
    page = Page(480, 480, (236, 236, 230))
    page.rule(page.y + 0.07 * page.x, 40, (185, 195, 205))
    page.rule(page.x - 0.07 * page.y, 40, (185, 195, 205))
    pressure = page.random.uniform(0.5, 1, page.x.shape)
    page.paint(page.strokes(4, (150, 120), 230, pen=4) * pressure, (95, 95, 100))
    return page.photograph()


def two_strokes_and_specks() -> Image.Image:
    page = Page(400, 400, (250, 226, 120))
    page.paint(page.strokes(5, (130, 100), 200, pen=6), (190, 30, 40))
    for x, y in page.random.uniform(0, 400, (14, 2)):
        page.paint(np.clip(2.5 - np.hypot(page.x - x, page.y - y), 0, 1), (60, 50, 40))
    return page.photograph()


def chalk() -> Image.Image:
    page = Page(400, 400, (32, 44, 40))
    pressure = page.random.uniform(0.55, 1, page.x.shape)
    page.paint(page.strokes(6, (125, 80), 240, pen=13) * pressure, (240, 240, 235))
    return page.photograph()


def sideways_phone() -> Image.Image:
    page = Page(480, 640, (225, 225, 220))
    page.paint(page.strokes(7, (150, 190), 250, pen=7), (20, 110, 60))
    picture = page.photograph().transpose(Image.Transpose.ROTATE_90)
    picture.getexif()[ExifTags.Base.Orientation] = QUARTER_TURN_CLOCKWISE
    return picture


def tight_marker() -> Image.Image:
    page = Page(142, 232, (245, 245, 245))
    page.paint(page.strokes(8, (8, 14), 204, pen=30), (15, 15, 20))
    return page.photograph()


def table_edge() -> Image.Image:
    page = Page(640, 480, (235, 232, 225))
    page.paint(page.strokes(9, (300, 130), 180, pen=5), (40, 40, 60))
    beyond_sheet = np.maximum(120 - page.x - 0.12 * page.y, page.y - 0.12 * page.x - 370)
    wood = 0.9 + 0.1 * np.sin(page.y / 3 + 2 * np.sin(page.x / 70))
    page.paint(np.clip(beyond_sheet, 0, 1) * wood, (80, 48, 28))
    return page.photograph()


SAMPLES: dict[str, Callable[[], Image.Image]] = {
    "0_shadow.jpg": shadow,
    "1_wide_canvas.png": wide_canvas,
    "2_transparent.png": transparent,
    "3_ruled_paper.jpg": ruled_paper,
    "4_pencil_on_squares.jpg": pencil_on_squares,
    "5_two_strokes_and_specks.jpg": two_strokes_and_specks,
    "6_chalk.jpg": chalk,
    "7_sideways_phone.jpg": sideways_phone,
    "8_tight_marker.jpg": tight_marker,
    "9_table_edge.jpg": table_edge,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw the ten sample pictures.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, draw in SAMPLES.items():
        picture = draw()
        picture.save(folder / name, quality=JPEG_QUALITY, optimize=True, exif=picture.getexif())


if __name__ == "__main__":
    main()
