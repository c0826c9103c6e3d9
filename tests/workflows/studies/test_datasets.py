import shutil

import cv2
import numpy as np

from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.workflows.stage_cache import StageCache
from scratchforge.workflows.studies.config import StudyConfig
from scratchforge.workflows.studies.datasets import StudyDatasets

TRANSPLANT_STUDY = """
test = "test"
count = 2
size = 64
datasets.pasted.synth = {method = "transplant", backgrounds = "clean/images", donors = "donors", clean_share = 0}
arms = [{name = "pasted", data = ["pasted"]}]
"""


def generate_first_arm_dataset(study_path):
    config = StudyConfig.load(study_path)
    datasets = StudyDatasets(config, StageCache(study_path.parent / "out"), ExecutionConfig(device="cpu"))
    (dataset,) = datasets.generate_arm_datasets(config.arms[0]).values()
    return dataset


def measure_intensities(dataset):
    """Return the mean background intensity of `dataset`, and the mean scratch intensity minus the background's."""
    samples = [item.load() for item in dataset.items]
    background_intensity = np.mean([sample.image[~sample.mask].mean() for sample in samples])
    scratch_intensity = np.mean([sample.image[sample.mask].mean() for sample in samples])
    return background_intensity, scratch_intensity - background_intensity


def test_synthesis_uses_current_content_of_backgrounds_and_donors(make_photos, tmp_path):
    study_path = tmp_path / "input.toml"
    study_path.write_text(TRANSPLANT_STUDY)
    shutil.copytree(make_photos(2, contrast=0, level=150, seed=7) / "images", tmp_path / "clean/images")
    shutil.copytree(make_photos(2, contrast=60), tmp_path / "donors")
    shutil.copytree(make_photos(1, seed=8), tmp_path / "test")
    bright_dataset = generate_first_arm_dataset(study_path)
    background_intensity, contrast = measure_intensities(bright_dataset)
    assert abs(background_intensity - 150) < 10
    assert contrast > 20
    assert not list(tmp_path.glob("out/work/diffusion-*"))
    assert generate_first_arm_dataset(study_path).directory == bright_dataset.directory

    shutil.copytree(make_photos(2, contrast=-60), tmp_path / "donors", dirs_exist_ok=True)
    _, contrast = measure_intensities(generate_first_arm_dataset(study_path))
    assert contrast < -20


def test_subset_of_dark_photographs_keeps_bit_depth_of_camera(make_photos, tmp_path):
    photos = make_photos(2, level=25, contrast=15)
    test_photos = make_photos(1, level=180, seed=1)
    for path in [*photos.glob("images/*"), *test_photos.glob("images/*")]:
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.uint16) * 16)
    config = StudyConfig.parse({"photos": photos, "test": test_photos, "arms": [{"name": "one", "photographs": 1}]})
    datasets = StudyDatasets(config, StageCache(tmp_path), ExecutionConfig())
    (item,) = datasets.copy_photos(config.arms[0]).items
    assert abs(np.median(item.load().image) / 257 - 25) < 2
