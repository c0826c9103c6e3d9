import numpy as np
import pytest


@pytest.mark.parametrize("method", ["cutpaste", "sdas", "darken"])
def test_methods_share_masks_of_mean_shift(diffusion, create_generator, method):
    expected_mask = create_generator(diffusion).generate(0).labelled.mask
    assert expected_mask.any()
    assert np.array_equal(create_generator(diffusion, method=method).generate(0).labelled.mask, expected_mask)


@pytest.mark.parametrize("method", ["cutpaste", "sdas"])
def test_baselines_change_only_masked_pixels(diffusion, create_generator, method):
    clean_image = create_generator(diffusion, clean_share=1).generate(0).labelled.image
    image, mask, _ = create_generator(diffusion, method=method).generate(0).labelled
    assert np.array_equal(image[~mask], clean_image[~mask])
    assert (image[mask] != clean_image[mask]).mean() > 0.5


def test_background_augmentation_preserves_mask_and_contrast(grey_backgrounds, create_generator, measure_contrast):
    options = {"backgrounds": grey_backgrounds, "method": "darken", "contrast": 30}
    original_sample = create_generator(varied_share=0, **options).generate(0)
    augmented_sample = create_generator(varied_share=1, **options).generate(0)
    assert np.array_equal(original_sample.labelled.mask, augmented_sample.labelled.mask)
    assert (original_sample.labelled.image != augmented_sample.labelled.image).mean() > 0.5
    assert measure_contrast(augmented_sample) == pytest.approx(30, abs=1)


def test_colour_scratches_keep_contrast_and_vary_in_tint(colour_backgrounds, create_generator, measure_contrast):
    generator = create_generator(backgrounds=colour_backgrounds, method="darken", contrast=30)
    samples = [generator.generate(index) for index in range(12)]
    assert [measure_contrast(sample) for sample in samples] == pytest.approx([30] * 12, abs=1.5)
    red_blue_ratios = []
    for sample in samples:
        image, mask, _ = sample.labelled
        red_gain, _, blue_gain = image[mask].mean(axis=0) - image[~mask].mean(axis=0)
        red_blue_ratios.append(red_gain / blue_gain)
    # The red-to-blue ratio is 1 for a neutral scratch, and 1.1 / 0.8 for the surface.
    assert min(red_blue_ratios) < 1.1
    assert max(red_blue_ratios) > 1.3
