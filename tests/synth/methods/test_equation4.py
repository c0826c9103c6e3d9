import pytest

from scratchforge import RunError


def test_positive_omega_darkens_surface_below_mid_grey(diffusion, create_generator, measure_contrast):
    positive_sample = create_generator(diffusion, method="equation4", omega=0.05, steps=20).generate(0)
    negative_sample = create_generator(diffusion, method="equation4", omega=-0.05, steps=20).generate(0)
    assert measure_contrast(positive_sample) < measure_contrast(negative_sample) - 3


def test_divergence_raises_run_error(diffusion, create_generator):
    with pytest.raises(RunError, match="diverged with steps=40"):
        create_generator(diffusion, method="equation4", omega=1, steps=40).generate(0)
