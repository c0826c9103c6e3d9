"""Measure whether `grade` and `calibrate` recover a finish that they are not given. All images are simulated.

    python -m benchmarks.hidden_finishes OUT [MINUTES [PART...]]

The rig is known. The references have the form of a user's files: images, masks, and poses with an error of 1 px.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from skimage.metrics import peak_signal_noise_ratio

from scratchforge.data import open_dataset
from scratchforge.data.images import to_float_image
from scratchforge.evaluate import calibrate
from scratchforge.evaluate.grading import grade_recipe
from scratchforge.render import render
from scratchforge.scenes import Recipe, load_recipe, sample_scene

KNOWN_SETTINGS = {
    "size": 192,
    "clean_share": 0,
    "blade": {"twist_deg": 35, "camber": 0.08, "taper": 0.8},
    "view": {"angle_deg": 30, "field_share": 0.3, "tilt_deg": (0, 15)},
    "lights": {
        "rigs": ["coaxial"],
        "angle_deg": 0,
        "spread_deg": 14,
        "bearing_deg": 40,
        "ambient": 0.1,
        "backdrop": 0.03,
    },
    "sensor": {"gain": 0.3, "blur_px": 0.6, "vignette": 0, "full_well": 6000},
    "blemishes": {"stain": 0},
    "scratches": {"count": (1, 2), "width_px": (2, 6)},
}
# Each key is the name of the built-in finish that is most similar to the hidden finish.
HIDDEN_FINISHES = {
    "brushed": {"pattern": "brushed", "colour": (0.4, 0.41, 0.42), "roughness": 0.35, "relief": 0.8},
    "blasted": {"pattern": "blasted", "colour": (0.35, 0.34, 0.34), "roughness": 0.6, "mottle": 0.8},
    "polished": {"pattern": "polished", "colour": (0.52, 0.52, 0.5), "roughness": 0.25, "relief": 1.3},
}
IMAGE_COUNT = 4
REFERENCE_SEED, TEST_SEED = 1, 2


def write_references(recipe: Recipe, directory: Path) -> None:
    """Render a recipe into `directory` as images, masks and a views.json whose poses have an error of 1 px."""
    recipe = recipe.replace(seed=REFERENCE_SEED)
    dataset = open_dataset(render(recipe, out=directory / "rendered", count=IMAGE_COUNT).out)
    for name in ("images", "masks"):
        shutil.copytree(dataset.directory / name, directory / name, dirs_exist_ok=True)
    views = {}
    for index, item in enumerate(dataset.items):
        camera = sample_scene(recipe, index).camera
        offset_mm = camera.axes[index % 2] * camera.compute_mm_per_px(np.zeros(3))
        views[item.stem] = item.metadata["view"] | {"position_mm": (camera.position_mm + offset_mm).tolist()}
    (directory / "views.json").write_text(json.dumps(views))


def render_test_images(recipe: Recipe, directory: Path) -> list[np.ndarray]:
    """Render `recipe` with `TEST_SEED`, which calibration does not use. The scenes do not depend on the finish."""
    dataset = open_dataset(render(recipe, out=directory, count=IMAGE_COUNT, seed=TEST_SEED).out)
    return [to_float_image(item.load().image) for item in dataset.items]


def measure_finish_recovery(part: str, nearest_finish: str, minutes: float, directory: Path) -> None:
    """Print the finish that `grade` ranks first, and the finish that `calibrate` fits with its PSNR on new views."""
    start_recipe = load_recipe(part=part, **KNOWN_SETTINGS)
    hidden_finish = HIDDEN_FINISHES[nearest_finish]
    hidden_recipe = start_recipe.replace(finishes=[{"name": "hidden", **hidden_finish}])
    reference_directory = directory / "references"
    write_references(hidden_recipe, reference_directory)
    top_ranked_finish = grade_recipe(start_recipe, reference_directory, directory / "grades.jpg").finishes[0]["finish"]
    calibration = calibrate(
        reference_directory, recipe=start_recipe, out=directory / "calibrated.toml", minutes=minutes
    )
    fitted_finish = load_recipe(calibration.out).finishes[0]
    expected_images = render_test_images(hidden_recipe, directory / "expected")
    actual_images = render_test_images(start_recipe.replace(finishes=[fitted_finish.to_dict()]), directory / "actual")
    psnrs = [
        peak_signal_noise_ratio(expected, actual, data_range=255)
        for expected, actual in zip(expected_images, actual_images, strict=True)
    ]
    print(
        f"{part}, near {nearest_finish}: ranked first {top_ranked_finish}; calibrated {fitted_finish.pattern}, "
        f"roughness {fitted_finish.roughness:.2f} for {hidden_finish['roughness']}; test views {np.mean(psnrs):.1f} dB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("minutes", type=float, nargs="?", default=0.5)
    parser.add_argument("parts", nargs="*", default=["plate", "blade"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        for nearest_finish in HIDDEN_FINISHES:
            directory = arguments.output_directory / f"{part}-{nearest_finish}"
            measure_finish_recovery(part, nearest_finish, arguments.minutes, directory)


if __name__ == "__main__":
    main()
