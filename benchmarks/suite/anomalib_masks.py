"""Masks from one of anomalib's memory-bank models. It runs in anomalib's own environment, without Scratchforge.

    python anomalib_masks.py padim|patchcore|anomalydino CLEAN IMAGES OUTPUT

The model has anomalib's defaults. It is fitted on three quarters of CLEAN, and its threshold is the median of the
maximum anomaly score of the other images, so neither depends on a test image.
"""

import sys
from pathlib import Path

import torch
from anomalib.models import AnomalyDINO, Padim, Patchcore
from torchvision.io import decode_image, write_png
from torchvision.transforms.v2.functional import resize

MODELS = {"padim": Padim, "patchcore": Patchcore, "anomalydino": AnomalyDINO}
VALIDATION_INTERVAL = 4


@torch.no_grad()
def write_masks(model_name: str, clean_directory: Path, image_directory: Path, output_directory: Path) -> None:
    torch.manual_seed(0)
    module = MODELS[model_name]()

    def preprocess_image(image: torch.Tensor) -> torch.Tensor:
        return module.pre_processor.transform(image / 255)[None]

    def compute_anomaly_map(path: Path) -> torch.Tensor:
        image = decode_image(path, "RGB")
        return resize(module.model(preprocess_image(image)).anomaly_map[0], image.shape[1:])

    clean_paths = sorted(clean_directory.iterdir())
    validation_paths = clean_paths[::VALIDATION_INTERVAL]
    module.train()
    for path in clean_paths:
        if path not in validation_paths:
            module.model(preprocess_image(decode_image(path, "RGB")))
    module.fit()
    module.eval()
    threshold = torch.stack([compute_anomaly_map(path).max() for path in validation_paths]).median()
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in sorted(image_directory.iterdir()):
        write_png((compute_anomaly_map(path) > threshold).byte() * 255, output_directory / f"{path.stem}.png")


if __name__ == "__main__":
    write_masks(sys.argv[1], *map(Path, sys.argv[2:]))
