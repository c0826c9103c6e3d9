import numpy as np
import pytest


@pytest.mark.parametrize("steps", [1, 3, 8])
@pytest.mark.parametrize(("background_mean", "contrast"), [(None, -5), (None, 40), (60, -20), (200, 10)])
def test_measured_contrast_matches_request(
    diffusion, make_photos, create_generator, measure_contrast, background_mean, contrast, steps
):
    backgrounds = background_mean and make_photos(1, contrast=0, level=background_mean) / "images"
    generator = create_generator(diffusion, backgrounds=backgrounds, contrast=contrast, steps=steps)
    samples = [generator.generate(index) for index in range(4)]
    contrasts = [measure_contrast(sample) for sample in samples]
    assert np.mean(contrasts) == pytest.approx(contrast, rel=0.15, abs=1.5)
    assert samples[0].metadata["scratches"][0]["contrast"] == pytest.approx(contrasts[0], abs=0.01)


def test_result_differs_from_darken_only_near_scratch(diffusion, make_photos, create_generator):
    backgrounds = make_photos(1, shape=(200, 200), contrast=0) / "images"
    options = {"backgrounds": backgrounds, "size": 160, "contrast": -30, "scratches": {"length_share": 0.3}}
    mean_shift_sample = create_generator(diffusion, method="mean-shift", **options).generate(0).labelled
    darken_sample = create_generator(method="darken", **options).generate(0).labelled
    difference_mask = (mean_shift_sample.image != darken_sample.image)[..., 0]
    assert difference_mask[mean_shift_sample.mask].mean() > 0.3
    assert difference_mask.mean() < 0.15


def test_sampled_surfaces_match_training_mean_and_std(diffusion, create_generator):
    generator = create_generator(diffusion, clean_share=1, size="70x45")
    images = np.array([generator.generate(index).labelled.image for index in range(6)], float)
    assert images.shape == (6, 45, 70, 1)
    assert images.mean() == pytest.approx(110, abs=3)
    assert images.std() == pytest.approx(5, rel=0.25)
