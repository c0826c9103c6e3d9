from typing import get_args

import cv2
import numpy as np
import pytest

from scratchforge import InputError, synth
from scratchforge.data.images import to_greyscale

BACKGROUND_METHODS = ["mean-shift", "sdas", "darken", "cutpaste", "transplant"]
MODEL_FREE_METHODS = ["darken", "cutpaste", "transplant"]


def build_method_options(method, donors):
    return {"method": method, "donors": donors if method == "transplant" else None}


@pytest.mark.parametrize("method", get_args(synth.MethodName))
def test_model_is_needed_except_for_model_free_methods_on_backgrounds(method):
    assert synth.needs_diffusion_model(method, has_backgrounds=False)
    assert synth.needs_diffusion_model(method, has_backgrounds=True) == (method not in MODEL_FREE_METHODS)


@pytest.mark.parametrize("method", MODEL_FREE_METHODS)
def test_model_free_sample_is_independent_of_model(diffusion, photos, colour_backgrounds, create_generator, method):
    options = build_method_options(method, photos) | {"backgrounds": colour_backgrounds}
    sample_without_model = create_generator(None, **options).generate(0)
    sample_with_model = create_generator(diffusion, **options).generate(0)
    assert sample_without_model.labelled.mask.any()
    assert np.array_equal(sample_without_model.labelled.image, sample_with_model.labelled.image)
    assert sample_without_model.metadata == sample_with_model.metadata


@pytest.mark.parametrize(("method", "has_backgrounds"), [("mean-shift", True), ("sdas", True), ("darken", False)])
def test_missing_model_is_rejected(grey_backgrounds, create_generator, method, has_backgrounds):
    with pytest.raises(InputError, match=f"method {method} needs a diffusion model"):
        create_generator(method=method, backgrounds=grey_backgrounds if has_backgrounds else None)


@pytest.mark.parametrize("method", BACKGROUND_METHODS)
def test_grey_model_keeps_colour_of_backgrounds(diffusion, photos, colour_backgrounds, create_generator, method):
    options = build_method_options(method, photos) | {"backgrounds": colour_backgrounds}
    image, mask, _ = create_generator(diffusion, **options).generate(0).labelled
    assert image.shape == (64, 64, 3)
    np.testing.assert_allclose(np.median(image[~mask], axis=0), [121, 110, 88], atol=2)
    red, _, blue = image[mask].mean(axis=0)
    assert red - blue > 15  # The red and blue channels of the background differ by 33.


@pytest.mark.parametrize("method", BACKGROUND_METHODS)
def test_colour_model_keeps_backgrounds_grey(colour_diffusion, photos, grey_backgrounds, create_generator, method):
    options = build_method_options(method, photos) | {"backgrounds": grey_backgrounds}
    image, mask, _ = create_generator(colour_diffusion, **options).generate(0).labelled
    assert image.shape == (64, 64, 1)
    assert np.median(image[~mask]) == pytest.approx(110, abs=2)


@pytest.mark.parametrize("contrast", [-25, 40])
@pytest.mark.parametrize(
    ("model_fixture", "backgrounds_fixture"),
    [("diffusion", "colour_backgrounds"), ("colour_diffusion", "grey_backgrounds")],
)
def test_mean_shift_reaches_contrast_when_channels_differ(
    request, create_generator, measure_contrast, model_fixture, backgrounds_fixture, contrast
):
    model_directory = request.getfixturevalue(model_fixture)
    backgrounds = request.getfixturevalue(backgrounds_fixture)
    generator = create_generator(model_directory, backgrounds=backgrounds, contrast=contrast)
    contrasts = [measure_contrast(generator.generate(index)) for index in range(3)]
    assert contrasts == pytest.approx([contrast] * 3, rel=0.1)


def test_sample_is_independent_of_generation_order(diffusion, grey_backgrounds, create_generator):
    generator = create_generator(diffusion, backgrounds=grey_backgrounds)
    expected_image = generator.generate(2).labelled.image
    assert not np.array_equal(generator.generate(0).labelled.image, expected_image)
    assert np.array_equal(generator.generate(2).labelled.image, expected_image)


@pytest.mark.parametrize(("bit_depth", "expected_intensity"), [(None, 50), (14, 12)])
def test_backgrounds_share_one_bit_depth(tmp_path, create_generator, bit_depth, expected_intensity):
    # Only the small image, which cannot supply a crop, has values above the 10-bit range.
    rng = np.random.default_rng(0)
    cv2.imwrite(str(tmp_path / "dark.png"), rng.integers(795, 806, (64, 64), np.uint16))
    cv2.imwrite(str(tmp_path / "bright.png"), rng.integers(3000, 3100, (40, 40), np.uint16))
    generator = create_generator(method="darken", backgrounds=tmp_path, clean_share=1, bit_depth=bit_depth)
    assert to_greyscale(generator.generate(0).labelled.image).mean() == pytest.approx(expected_intensity, abs=1)
