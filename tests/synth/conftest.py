import pytest

from scratchforge import synth
from scratchforge.data.images import to_greyscale
from scratchforge.measure import find_regions, measure_region

SINGLE_SCRATCH = {"count": 1, "styles": ["straight", "curved"], "length_share": [0.6, 0.9]}


@pytest.fixture(scope="session")
def create_generator():
    """Return a factory of generators of 64 px samples that have exactly one scratch."""

    def build_generator(model_directory=None, scratches=None, **options):
        defaults = {"size": 64, "clean_share": 0, "scratches": SINGLE_SCRATCH | (scratches or {})}
        return synth.SynthesisGenerator(synth.GenerateSettings.parse(defaults | options), model_directory)

    return build_generator


@pytest.fixture(scope="session")
def measure_contrast():
    """Return a function that measures a sample's largest scratch from its pixels, not from its metadata."""

    def measure_largest_region(sample):
        image, mask, _ = sample.labelled
        region = max(find_regions(mask), key=lambda candidate: candidate.mask.sum())
        return measure_region(region, to_greyscale(image), mask).contrast.intensity_difference

    return measure_largest_region


@pytest.fixture(scope="session")
def grey_backgrounds(make_photos):
    """Return a directory of defect-free images with a mean of 110 and a standard deviation of 5."""
    return make_photos(2, contrast=0, seed=20) / "images"


@pytest.fixture(scope="session")
def colour_backgrounds(make_photos):
    """Return a directory of defect-free images with the mean RGB colour (121, 110, 88)."""
    return make_photos(2, contrast=0, colour=True, seed=21) / "images"


@pytest.fixture(scope="session")
def colour_diffusion(make_photos, tmp_path_factory):
    """Return the directory of a model trained on labelled colour photographs with bright scratches."""
    photos = make_photos(3, shape=(128, 128), contrast=120, colour=True)
    return synth.train(photos, out=tmp_path_factory.mktemp("colour-ddpm"), steps=3).out
