"""Datasets: reading images and labels, writing generated samples, and export."""

from scratchforge.data.dataset import Dataset, DatasetLike, open_dataset, open_photographs
from scratchforge.data.export import export_dataset
from scratchforge.data.parallel import map_images
from scratchforge.data.types import DatasetItem, LabelledImage
from scratchforge.data.writer import GenerationResult, Sample, SampleGenerator, generate_dataset

__all__ = [
    "Dataset",
    "DatasetItem",
    "DatasetLike",
    "GenerationResult",
    "LabelledImage",
    "Sample",
    "SampleGenerator",
    "export_dataset",
    "generate_dataset",
    "map_images",
    "open_dataset",
    "open_photographs",
]
