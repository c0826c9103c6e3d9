import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.data.similarity import ImageFeatures, find_originals

IMAGE_COUNT = 8


def sample_texture(rng, shape, std, blur_px):
    noise = rng.standard_normal(shape).astype(np.float32)
    texture = cv2.GaussianBlur(noise, (0, 0), blur_px) if blur_px else noise
    return std * texture / texture.std()


def draw_flange(side_px):
    image = np.full((side_px, side_px), 30, np.uint8)
    centre = np.array([side_px // 2, side_px // 2])
    cv2.circle(image, centre, int(0.42 * side_px), 150, -1, cv2.LINE_AA)
    cv2.circle(image, centre, side_px // 8, 20, -1, cv2.LINE_AA)
    for angle in np.arange(6) * np.pi / 3:
        offset = 0.28 * side_px * np.array([np.cos(angle), np.sin(angle)])
        cv2.circle(image, (centre + offset).astype(int), side_px // 22, 60, -1, cv2.LINE_AA)
    return image


def sample_plain_surface(rng):
    return 110 + sample_texture(rng, (96, 96), std=5, blur_px=1.2)


def sample_surface_with_fixed_scratch(rng):
    image = 110 + sample_texture(rng, (96, 128), std=5, blur_px=0.7)
    image[46:50, 14:114] += 60
    return image


def sample_aligned_part(rng):
    return draw_flange(256) + sample_texture(rng, (256, 256), std=4, blur_px=1)


def sample_aligned_part_with_sensor_noise(rng):
    return draw_flange(256) + sample_texture(rng, (256, 256), std=2, blur_px=0)


def sample_part_on_static_background(rng):
    background = 60 + sample_texture(np.random.default_rng(0), (256, 256), std=6, blur_px=2)
    part = 150 + sample_texture(rng, (256, 256), std=4, blur_px=1.2)
    part_mask = cv2.circle(np.zeros((256, 256), np.uint8), (128, 128), 70, 1, -1)
    return np.where(part_mask, part, background) + sample_texture(rng, (256, 256), std=1, blur_px=0)


def sample_images(sample_image, seed):
    rng = np.random.default_rng([seed, 1])
    return [sample_image(rng).clip(0, 255).round().astype(np.uint8) for _ in range(IMAGE_COUNT)]


def compress_jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_UNCHANGED)


def match_images(queries, originals):
    signatures = [ImageFeatures.from_image(np.atleast_3d(image)).encode_signature() for image in originals]
    return find_originals([ImageFeatures.from_image(np.atleast_3d(image)) for image in queries], signatures)


TEXTURED_SAMPLERS = [
    sample_plain_surface,
    sample_surface_with_fixed_scratch,
    sample_aligned_part,
    sample_part_on_static_background,
]
TRANSFORMS = {
    "jpeg": lambda image: compress_jpeg(image, 75),
    "reduced": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "stretched": lambda image: cv2.resize(image, (400, 300), interpolation=cv2.INTER_CUBIC),
    "enlarged_jpeg": lambda image: compress_jpeg(cv2.resize(image, None, fx=1.5, fy=1.5), 85),
    "16_bit": lambda image: image.astype(np.uint16) * 257,
    "colour": lambda image: cv2.cvtColor(image, cv2.COLOR_GRAY2RGB),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("sample_image", TEXTURED_SAMPLERS)
def test_copy_matches_its_original(sample_image, transform):
    originals = sample_images(sample_image, seed=0)
    assert match_images(map(transform, originals), originals) == list(range(IMAGE_COUNT))


@pytest.mark.parametrize("sample_image", [*TEXTURED_SAMPLERS, sample_aligned_part_with_sensor_noise])
def test_distinct_images_do_not_match(sample_image):
    originals, queries = sample_images(sample_image, seed=0), sample_images(sample_image, seed=1)
    queries += [compress_jpeg(image, 75) for image in queries]
    assert match_images(queries, originals) == [None] * len(queries)


def sample_shaded_surface_with_low_noise(rng):
    rows, columns = np.mgrid[-1:1:256j, -1:1:256j]
    scratch = cv2.line(np.zeros((256, 256), np.uint8), rng.integers(20, 230, 2), rng.integers(20, 230, 2), 40, 2)
    return 110 - 30 * (rows**2 + columns**2) + scratch + sample_texture(rng, (256, 256), std=0.3, blur_px=0)


def test_distinct_jpeg_frames_without_texture_do_not_match():
    originals, queries = (
        [compress_jpeg(image, 75) for image in sample_images(sample_shaded_surface_with_low_noise, seed)]
        for seed in (0, 1)
    )
    assert match_images(queries, originals) == [None] * IMAGE_COUNT


def test_original_matches_its_stored_jpeg_copy():
    originals = sample_images(sample_aligned_part, seed=0)
    assert match_images(originals, [compress_jpeg(image, 75) for image in originals]) == list(range(IMAGE_COUNT))


@given(seed=st.integers(0, 2**32), scale=st.floats(0.6, 2), quality=st.integers(85, 100))
def test_only_the_original_matches_at_any_scale_and_quality(seed, scale, quality):
    original, *distinct_images = sample_images(sample_plain_surface, seed)
    copied_image = compress_jpeg(cv2.resize(original, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), quality)
    assert match_images([copied_image, *distinct_images], [original]) == [0] + [None] * len(distinct_images)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (64, 64)])
def test_constant_images_do_not_match(shape):
    assert match_images([np.full(shape, 110, np.uint8)], [np.full(shape, 111, np.uint8)]) == [None]


def test_original_is_found_beyond_the_first_batch():
    original_features, distinct_features = (
        ImageFeatures.from_image(image[..., None]) for image in sample_images(sample_aligned_part, seed=0)[:2]
    )
    assert find_originals(
        [original_features], [distinct_features.encode_signature()] * 5000 + [original_features.encode_signature()]
    ) == [5000]
