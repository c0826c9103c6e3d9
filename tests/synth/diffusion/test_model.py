import shutil

import numpy as np
import pytest
import torch
from diffusers import DDPMPipeline, DDPMScheduler

from scratchforge import InputError, RunError
from scratchforge.synth.diffusion.model import DiffusionModel, build_network


def sample_pipeline(pipeline):
    """Return four samples of `pipeline` as 8-bit intensities."""
    pipeline.set_progress_bar_config(disable=True)
    generator = torch.Generator().manual_seed(0)
    return 255 * pipeline(batch_size=4, num_inference_steps=10, generator=generator, output_type="np").images


def test_pipeline_samples_have_surface_intensities_without_clipping(diffusion):
    images = sample_pipeline(DDPMPipeline.from_pretrained(diffusion))
    assert images.shape == (4, 32, 32, 1)
    assert images.mean() == pytest.approx(110, abs=4)
    assert 2 < images.std() < 8  # The training images have a standard deviation of 5.
    standard_scores = (images - images.mean()) / images.std()
    assert standard_scores.min() < -2.5
    assert standard_scores.max() > 2.5


def test_pipeline_matches_ddpm_scheduler_on_unclipped_pixels(diffusion):
    model = DiffusionModel.load(diffusion, "cpu")
    reference_scheduler = DDPMScheduler(
        beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction", clip_sample=False
    )
    reference_latents = sample_pipeline(DDPMPipeline(model.network, reference_scheduler)) / 127.5 - 1
    is_unclipped = np.abs(reference_latents) < 1
    images = sample_pipeline(model.build_pipeline())
    assert 0.5 < is_unclipped.mean() < 0.95
    np.testing.assert_allclose(
        images[is_unclipped], model.offset + model.scale * reference_latents[is_unclipped], atol=0.01
    )


def test_saved_model_has_only_documented_files(diffusion):
    paths = {path.relative_to(diffusion).as_posix() for path in diffusion.rglob("*") if path.is_file()}
    assert paths - {".lock"} == {
        "curves.png",
        "model_index.json",
        "prior.safetensors",
        "samples.png",
        "scheduler/scheduler_config.json",
        "scratchforge.json",
        "unet/config.json",
        "unet/diffusion_pytorch_model.safetensors",
    }


def test_failed_save_leaves_existing_files_unchanged(diffusion, tmp_path, monkeypatch, read_directory_files):
    def write_partial_weights(_pipeline, staging_directory):
        (staging_directory / "unet").mkdir()
        (staging_directory / "unet/diffusion_pytorch_model.safetensors").write_bytes(b"partial")
        raise OSError("No space left on device")

    directory = shutil.copytree(diffusion, tmp_path / "model")
    monkeypatch.setattr(DDPMPipeline, "save_pretrained", write_partial_weights)
    with pytest.raises(RunError, match="No space left on device"):
        DiffusionModel.load(directory, "cpu").save(directory)
    assert read_directory_files(directory) == read_directory_files(diffusion)


@pytest.mark.parametrize("filename", ["prior.safetensors", "unet/diffusion_pytorch_model.safetensors"])
def test_load_rejects_truncated_file(diffusion, tmp_path, filename):
    directory = shutil.copytree(diffusion, tmp_path / "model")
    (directory / filename).write_bytes((diffusion / filename).read_bytes()[:1000])
    with pytest.raises(InputError, match="is corrupt"):
        DiffusionModel.load(directory, "cpu")


def test_paper_preset_has_parameter_count_of_paper():
    with torch.device("meta"):
        assert build_network("paper", 1, 32).num_parameters() == pytest.approx(49.8e6, rel=0.05)
