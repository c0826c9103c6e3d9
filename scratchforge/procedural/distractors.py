"""Unlabelled features of defect-free parts that resemble defects. Each function edits a C×H×W image in place."""

import math
import string
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scratchforge.procedural.fields import (
    blur_plane,
    compute_axis,
    compute_ramp,
    interpolate_table,
    sample_angle,
    sample_sign,
    sample_smooth_field,
    sample_tint,
)
from scratchforge.procedural.tiles import sample_texture, warp_tile
from scratchforge.runtime.rng import sample_log_uniform

_TEXT_TILE_PX = 512
_TEXT_TILE_COUNT = 48
_CHARACTERS = list(string.ascii_uppercase * 3 + string.digits * 2 + string.ascii_lowercase + "  -.+/")


def _apply_gain(rng: np.random.Generator, image: np.ndarray, coverage: np.ndarray, log_gain: float) -> None:
    """Multiply `image` by a tinted exp(`log_gain`) where `coverage` is 1."""
    gain = math.exp(log_gain) * sample_tint(rng, len(image), 0.2 * min(1.0, abs(log_gain)))
    image *= 1 + (gain - 1) * coverage


@cache
def _get_text_tile(index: int) -> np.ndarray:
    """Return text tile `index` as coverage from 0 to 1: up to three lines, with an optional frame and bar code."""
    rng = np.random.default_rng(index)
    canvas = Image.new("L", (_TEXT_TILE_PX, _TEXT_TILE_PX))
    image_draw = ImageDraw.Draw(canvas)
    font_px = int(rng.integers(28, 64))
    lines = ["".join(rng.choice(_CHARACTERS, rng.integers(2, 12))) for _ in range(rng.integers(1, 4))]
    centre = (_TEXT_TILE_PX / 2, _TEXT_TILE_PX / 2)
    font = ImageFont.load_default(font_px)
    image_draw.multiline_text(centre, "\n".join(lines), 255, font, "mm", stroke_width=int(rng.integers(3)))
    left, top, right, bottom = canvas.getbbox() or (0, 0, 1, 1)
    if rng.random() < 0.25:
        image_draw.rounded_rectangle((left - 14, top - 14, right + 14, bottom + 14), rng.uniform(0, 25), None, 255, 3)
    if rng.random() < 0.15:
        for bar_left in range(int(left), int(right), 9):
            image_draw.rectangle((bar_left, bottom + 20, bar_left + int(rng.integers(1, 7)), bottom + 70), 255)
    return blur_plane(np.asarray(canvas, np.float32) / 255, 0.7)


def add_print(rng: np.random.Generator, image: np.ndarray, region: np.ndarray) -> None:
    """Add printed, laser-marked or engraved text to `image` in place, within the H×W coverage `region`."""
    tile = _get_text_tile(int(rng.integers(_TEXT_TILE_COUNT)))
    coverage = warp_tile(rng, tile, len(region), sample_angle(rng), sample_log_uniform(rng, (0.4, 1.8))) * region
    if rng.random() < 0.3:
        slope = cv2.Sobel(blur_plane(coverage, rng.uniform(0.6, 1.6)), cv2.CV_32F, 1, 0, scale=0.3)
        coverage = np.clip(rng.uniform(0, 0.6) * coverage + slope, -1, 1)
    _apply_gain(rng, image, coverage, sample_log_uniform(rng, (0.1, 0.9)) * sample_sign(rng))


def add_line_grid(rng: np.random.Generator, image: np.ndarray, region: np.ndarray) -> None:
    """Add evenly spaced lines that model conductors, joints or ribs to `image`, within the coverage `region`."""
    side_px = len(region)
    angle = sample_angle(rng)
    origin = rng.uniform(0, side_px, 2)
    axis_coordinates = [compute_axis(side_px, angle, origin), compute_axis(side_px, angle + math.pi / 2, origin)]
    spacing_px = sample_log_uniform(rng, (22, 0.55 * max(side_px, 64)))
    half_width: np.ndarray | float = min(spacing_px / 6, sample_log_uniform(rng, (0.8, 6)))
    if rng.random() < 0.4:
        pad_signal = np.sin(axis_coordinates[1] * (2 * math.pi / rng.uniform(25, 130))) - rng.uniform(-0.3, 0.7)
        half_width = half_width * (1 + rng.uniform(0.4, 2) * compute_ramp(6 * pad_signal))
    if rng.random() < 0.4:
        half_width = half_width * np.exp(0.15 * sample_smooth_field(rng, region.shape, rng.uniform(8, 50)))
    softness_px = sample_log_uniform(rng, (1, 4))
    log_gain = sample_log_uniform(rng, (0.12, 0.7)) if rng.random() < 0.3 else -sample_log_uniform(rng, (0.15, 2.2))
    for coordinates in axis_coordinates[: 1 + (rng.random() < 0.25)]:
        phase = coordinates / spacing_px
        distance = np.abs(phase - np.rint(phase)) * spacing_px
        _apply_gain(rng, image, compute_ramp((half_width - distance) / softness_px) * region, log_gain)


def add_bands(rng: np.random.Generator, image: np.ndarray) -> None:
    """Multiply `image` in place by smooth parallel bands that model roll marks, line-scan shading or reflections."""
    side_px = image.shape[1]
    coordinates = compute_axis(side_px, sample_angle(rng), np.full(2, side_px / 2)) + side_px
    band_profile = cv2.resize(rng.standard_normal((1, 2 * side_px // int(rng.integers(6, 60)))), (2 * side_px, 1))[0]
    image *= interpolate_table(np.exp(sample_log_uniform(rng, (0.015, 0.2)) * band_profile), coordinates)


def add_stains(rng: np.random.Generator, image: np.ndarray) -> None:
    """Multiply `image` in place by a gain inside thresholded smooth noise, which preserves the surface texture."""
    shape = image.shape[1:]
    noise_field = sample_smooth_field(rng, shape, sample_log_uniform(rng, (7, 70)))
    noise_field = noise_field + rng.uniform(0.1, 0.5) * sample_texture(
        rng, shape[0], sample_angle(rng), rng.uniform(1.5, 4)
    )
    coverage = np.clip((noise_field - rng.uniform(0.6, 2.2)) * sample_log_uniform(rng, (0.4, 3)), 0, 1)
    _apply_gain(rng, image, coverage, sample_log_uniform(rng, (0.07, 1.1)) * sample_sign(rng, 0.3))


def add_dust(rng: np.random.Generator, image: np.ndarray) -> None:
    """Add small bright or dark ellipses that model dust, pores or specular highlights to `image`, in place."""
    side_px = image.shape[1]
    canvas = np.zeros((side_px, side_px), np.uint8)
    typical_diameter_px = sample_log_uniform(rng, (1.2, 7))
    for x, y, angle, aspect, opacity in rng.random((int(sample_log_uniform(rng, (1, 60))), 5)):
        diameter_px = typical_diameter_px * math.exp(rng.normal(0, 0.4))
        ellipse_box = ((x * side_px, y * side_px), (diameter_px, diameter_px * (1 + aspect**2)), 180 * angle)
        cv2.ellipse(canvas, ellipse_box, 60 + 195 * opacity, cv2.FILLED)
    coverage = blur_plane(canvas.astype(np.float32) / 255, rng.uniform(0.4, 0.4 + typical_diameter_px / 3))
    _apply_gain(rng, image, coverage, sample_log_uniform(rng, (0.25, 1.5)) * sample_sign(rng))
