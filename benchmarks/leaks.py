"""Test generators for label leakage: a segmenter should not find scratches with zero depth and zero contrast.

    python -m benchmarks.leaks render OUTPUT_DIRECTORY
    python -m benchmarks.leaks synth OUTPUT_DIRECTORY DIFFUSION_MODEL CLEAN_DIRECTORY

Scratches avoid the frame's border and lie on the part, so even the control's AUROC exceeds 0.5.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from scratchforge.data import open_dataset
from scratchforge.data.writer import generate_dataset
from scratchforge.render.blender.settings import CyclesSettings
from scratchforge.render.generator import RenderGenerator
from scratchforge.render.renderers import QUALITIES, PathTracer
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.scenes import load_recipe

TRAIN_COUNT = 200
TEST_COUNT = 100
SIZE_PX = 128
TRAINING_STEPS = 250


class LabelGuidedRenderer:
    """A positive control that denoises a frame and then path-traces only its labelled pixels again."""

    def supports_scene(self, scene):
        return True

    def compute_radiance(self, session, scene, maps):
        radiance = session.render_frame(CyclesSettings(samples=2, denoising_quality="BALANCED"))
        for groove in scene.grooves:
            projection = groove.project_to_image(scene.part, scene.camera)
            is_scratch = groove.scratch.compute_label_mask(
                projection.along_px, projection.across_px, projection.footprint_px
            )
            rows = projection.rows[is_scratch]
            columns = projection.columns[is_scratch]
            radiance[rows, columns] = session.render_pixels(rows, columns, CyclesSettings(samples=8))
        return radiance


def measure_pixel_auroc(dataset, model_directory):
    """Train on the first `TRAIN_COUNT` items of `dataset`, and return the pixel AUROC on the remaining items."""
    from scratchforge.segment import Segmenter, train

    train_dataset = replace(dataset, items=dataset.items[:TRAIN_COUNT])
    train([train_dataset], out=model_directory, steps=TRAINING_STEPS, holdout=0)
    segmenter = Segmenter.load(model_directory)
    test_images = [item.load() for item in dataset.items[TRAIN_COUNT:]]
    labels = np.ravel([labelled.mask for labelled in test_images])
    probabilities = np.ravel([segmenter.predict_probabilities(labelled.image) for labelled in test_images])
    return roc_auc_score(labels, probabilities)


def generate_rendered_datasets(output_directory):
    """Yield a name and a dataset for the default quality, a negative control and a positive control."""
    invisible_grooves = {"depth_ratio": 0, "roughness": 0, "colour": 0}
    recipe = load_recipe(size=SIZE_PX, grooves=invisible_grooves, labels={"policy": "geometric"})
    renderers = {
        "default": QUALITIES["default"],
        "uniform": PathTracer(CyclesSettings(samples=4, denoising_quality="BALANCED")),
        "label-guided": LabelGuidedRenderer(),
    }
    for name, renderer in renderers.items():
        result = generate_dataset(
            RenderGenerator(recipe, renderer),
            output_directory / name,
            count=TRAIN_COUNT + TEST_COUNT,
            source="render",
            settings=recipe,
            inputs_hash="",
            execution=ExecutionConfig(device="cpu"),
            memory_per_worker_gb=1,
            libraries=("bpy",),
        )
        yield name, open_dataset(result.out)


def generate_synthesised_datasets(output_directory, model_directory, clean_directory):
    """Yield a name and a dataset for each synthesis variant, and for a negative control with shuffled masks."""
    from scratchforge import synth

    options_by_name = {
        "generated-backgrounds": {},
        "photographed-backgrounds": {"backgrounds": clean_directory},
        "cutpaste": {"backgrounds": clean_directory, "method": "cutpaste"},
    }
    sample_count = TRAIN_COUNT + TEST_COUNT
    for name, options in options_by_name.items():
        result = synth.generate(
            model_directory, out=output_directory / name, contrast=0, size=SIZE_PX, count=sample_count, **options
        )
        dataset = open_dataset(result.out)
        yield name, dataset
        if name == "generated-backgrounds":
            items = [replace(item, mask=dataset.items[index - 1].mask) for index, item in enumerate(dataset.items)]
            yield "shuffled-masks", replace(dataset, items=items)


def main():
    generator_name, output_directory, *input_paths = sys.argv[1:]
    generate_datasets = {"render": generate_rendered_datasets, "synth": generate_synthesised_datasets}[generator_name]
    for name, dataset in generate_datasets(Path(output_directory), *input_paths):
        auroc = measure_pixel_auroc(dataset, Path(output_directory, f"{name}-model"))
        print(f"{name}: pixel AUROC {auroc:.3f}", flush=True)


if __name__ == "__main__":
    from benchmarks import leaks  # Workers cannot unpickle classes that are defined in __main__.

    leaks.main()
