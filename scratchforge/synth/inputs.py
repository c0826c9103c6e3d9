"""The photographs and the diffusion model that a synthesis method reads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from scratchforge.data import DatasetItem, open_dataset
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth
from scratchforge.data.dataset import open_backgrounds
from scratchforge.data.leaks import list_source_signatures
from scratchforge.synth.backgrounds import BackgroundSampler
from scratchforge.synth.config import GenerateSettings
from scratchforge.synth.copy_paste import CopyPasteSource
from scratchforge.synth.diffusion.storage import read_trained_manifest

if TYPE_CHECKING:
    from scratchforge.synth.diffusion.model import DiffusionModel


@dataclass
class SynthesisInputs:
    """Picklable inputs. The model, and with it torch, is loaded on first use, in the process that uses it.

    Attributes:
        backgrounds: None if the diffusion model samples the backgrounds.
        donors: None unless the method is transplant.
        model_directory: None if the method runs without a diffusion model.
        device: auto, cpu or gpu.
        signatures: The `data.leaks` signatures of the photographs, of their sources and of the model's training data.
    """

    backgrounds: BackgroundSampler | None
    donors: CopyPasteSource | None
    model_directory: Path | None
    device: str
    signatures: list[str]

    @classmethod
    def from_settings(cls, settings: GenerateSettings, model_directory: Path | None, device: str) -> Self:
        """Open `settings.backgrounds` and `settings.donors` at a common bit depth.

        Raise InputError if either dataset is invalid.
        """
        signatures = set(read_trained_manifest(model_directory).signatures if model_directory else ())
        if not settings.backgrounds:
            return cls(None, None, model_directory, device, sorted(signatures))

        background_dataset = open_backgrounds(settings.backgrounds, bit_depth=settings.bit_depth)
        background_items = background_dataset.items
        donor_dataset = None
        if settings.donors:
            donor_dataset = open_dataset(settings.donors, settings.classes or (), bit_depth=settings.bit_depth)
        donor_items = donor_dataset.items if donor_dataset else []
        bit_depth = choose_bit_depth([*background_items, *donor_items], settings.bit_depth)
        backgrounds = BackgroundSampler(assign_bit_depth(background_items, bit_depth), settings.size, inpaint=True)
        signatures.update(backgrounds.signatures, list_source_signatures(backgrounds.items, [background_dataset]))

        donors = None
        if donor_dataset:
            donors = CopyPasteSource(assign_bit_depth(donor_items, bit_depth), settings.size, backgrounds.channel_count)
            signatures.update(donors.signatures, list_source_signatures(donors.items, [donor_dataset]))
        return cls(backgrounds, donors, model_directory, device, sorted(signatures))

    @cached_property
    def model(self) -> "DiffusionModel":
        from scratchforge.synth.diffusion.model import DiffusionModel

        assert self.model_directory is not None
        return DiffusionModel.load(self.model_directory, self.device)

    @property
    def items(self) -> list[DatasetItem]:
        """The photographs that can appear in a sample."""
        return [item for source in (self.backgrounds, self.donors) if source for item in source.items]

    @property
    def image_hashes(self) -> list[str]:
        """The hashes of the background images and the copy-paste source images."""
        sources = [source for source in (self.backgrounds, self.donors) if source]
        return [image_hash for source in sources for image_hash in source.image_hashes]
