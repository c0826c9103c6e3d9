"""The `SampleGenerator` of `synth generate`."""

from pathlib import Path

from scratchforge.data import Sample
from scratchforge.data.metadata import SampleMetadata
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.synth.config import GenerateSettings
from scratchforge.synth.inputs import SynthesisInputs
from scratchforge.synth.methods import METHODS, needs_diffusion_model
from scratchforge.synth.methods.base import Background

SOURCE_NAME = "diffusion"  # The stored `source` of the datasets and samples of every method.


class SynthesisGenerator:
    """Samples a background and passes it to the synthesis method of `settings`."""

    def __init__(self, settings: GenerateSettings, model_directory: Path | None = None, device: str = "cpu") -> None:
        """Open the background and source images, and construct the synthesis method of `settings`.

        Args:
            settings: The method and its options.
            model_directory: A diffusion model. It is ignored if the method does not need one.
            device: The model's device: auto, cpu or gpu.

        Raises:
            InputError: The method requires a model and `model_directory` is None, or the photographs are invalid.
        """
        if not needs_diffusion_model(settings.method, has_backgrounds=bool(settings.backgrounds)):
            model_directory = None
        elif model_directory is None:
            raise InputError(
                f"model: method {settings.method} needs a diffusion model from `synth train`; without one, use "
                "--method darken, cutpaste or transplant with --backgrounds"
            )
        self.settings = settings
        self.inputs = SynthesisInputs.from_settings(settings, model_directory, device)
        self.method = METHODS[settings.method](settings, self.inputs)

    def generate(self, index: int) -> Sample:
        """Generate one sample.

        Args:
            index: The sample index. The sample depends only on `index`, the settings and the inputs.

        Returns:
            A uint8 image with its mask and metadata. The channel count is that of the backgrounds, or else the model's.

        Raises:
            InputError: The model or a photograph is unreadable.
            RunError: Sampling diverged.
        """
        rng = create_rng(self.settings.seed, index, RandomStream.BACKGROUND)
        background: Background
        if self.inputs.backgrounds:
            background = self.inputs.backgrounds.sample_crop(rng)
        else:
            background = self.inputs.model.prior.sample_texture(rng, self.settings.shape)
        labelled_image, scratches = self.method.synthesize_sample(index, background, rng)
        metadata = SampleMetadata(
            source=SOURCE_NAME,
            method=self.settings.method,
            seed=self.settings.seed,
            finish=None,
            view={"index": index},
            scratches=scratches,
        )
        device_description = self.inputs.model.device_description if self.inputs.model_directory else "CPU"
        return Sample(labelled_image, metadata, device_description)
