"""Regenerate the figures in docs/images.

python -m benchmarks.gallery WORK_DIRECTORY [FIGURE ...]
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import trimesh

from scratchforge.data import open_dataset
from scratchforge.data.images import encode_image
from scratchforge.data.metadata import DatasetManifest
from scratchforge.data.visualization import (
    GROUND_TRUTH_COLOUR,
    IGNORED_COLOUR,
    SCRATCH_COLOUR,
    draw_contours,
    make_image_grid,
)
from scratchforge.render import render
from scratchforge.render.generator import RenderGenerator
from scratchforge.render.renderers import QUALITIES
from scratchforge.runtime.files import write_bytes
from scratchforge.scenes import load_recipe
from scratchforge.segment import Segmenter
from scratchforge.textures.materials.finishes import METAL_FINISHES
from scratchforge.workflows import auto

FIGURE_DIRECTORY = Path(__file__).parents[1] / "docs/images"
TILE_SIZE_PX = 320
CAPTION_HEIGHT_PX = 22
WHOLE_PART_VIEW = {"whole_share": 1}
SEVERAL_SCRATCHES = {"count": (3, 5)}
FLANGE_PROFILE_MM = [(12, 0), (30, 0), (30, 5), (19, 5), (18, 12), (12, 12), (12, 0)]
EXAMPLES_PER_DATASET = 2
MAX_EXAMPLE_CANDIDATES = 12
MIN_EXAMPLE_SCRATCH_AREA_PX = 400


def render_tile(index, **recipe_overrides):
    """Return sample `index` of the default recipe with `recipe_overrides`, as a `LabelledImage`."""
    recipe = load_recipe(size=TILE_SIZE_PX, clean_share=0, **recipe_overrides)
    return RenderGenerator(recipe, QUALITIES["default"]).generate(index).labelled


def add_caption(labelled_image, caption, *contour_layers):
    """Return the image with `caption` in a black bar, and the contours of each (mask, colour) layer."""
    image = draw_contours(labelled_image.image, *contour_layers)
    image[:CAPTION_HEIGHT_PX] = 0
    return cv2.putText(image, caption, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)


def load_examples(dataset_directory):
    """Return the first `EXAMPLES_PER_DATASET` labelled images that have a large scratch area."""
    candidates = (item.load() for item in open_dataset(dataset_directory).items[:MAX_EXAMPLE_CANDIDATES])
    examples = [candidate for candidate in candidates if candidate.mask.sum() > MIN_EXAMPLE_SCRATCH_AREA_PX]
    return examples[:EXAMPLES_PER_DATASET]


def build_parts_figure(work_directory):
    mesh_path = work_directory / "flange.stl"
    trimesh.creation.revolve(FLANGE_PROFILE_MM, sections=96).export(mesh_path)
    tiles = [
        add_caption(render_tile(0, view=WHOLE_PART_VIEW), "blade"),
        add_caption(render_tile(1, part="plate", view=WHOLE_PART_VIEW), "plate"),
        add_caption(render_tile(0, part="facet"), "facet"),
        add_caption(render_tile(2, part=mesh_path, view=WHOLE_PART_VIEW), "mesh file"),
    ]
    return make_image_grid(tiles, 4)


def build_finishes_figure(work_directory):
    tiles = []
    for finish in METAL_FINISHES:
        tile = render_tile(4, finishes=[finish.name], scratches=SEVERAL_SCRATCHES, lights={"rigs": ["ring"]})
        tiles.append(add_caption(tile, finish.name))
    for name in ("cleaved", "cleaved-hackled"):
        tiles.append(add_caption(render_tile(3, part="facet", finishes=[name]), name))
    return make_image_grid(tiles, 4)


def build_rigs_figure(work_directory):
    environment_map = np.full((32, 64, 3), 0.15, np.float32)
    environment_map[3:9, 8:20] = (6, 4, 3)
    environment_map[5:8, 40:52] = (1, 3, 6)
    hdri_path = work_directory / "room.hdr"
    cv2.imwrite(str(hdri_path), environment_map)
    tiles = []
    for rig in ("ring", "bar", "dome", "coaxial", "darkfield", "hdri"):
        tile = render_tile(6, scratches=SEVERAL_SCRATCHES, lights={"rigs": [rig], "hdri": hdri_path})
        tiles.append(add_caption(tile, rig))
    return make_image_grid(tiles, 3)


def build_banner_figure(work_directory):
    """Return an image grid with four renders in the first row and their label contours in the second."""
    samples = [
        render_tile(0, view=WHOLE_PART_VIEW, scratches=SEVERAL_SCRATCHES),
        render_tile(1, scratches=SEVERAL_SCRATCHES),
        render_tile(4, part="plate"),
        render_tile(3, part="facet"),
    ]
    unlabelled_tiles = [sample.image for sample in samples]
    labelled_tiles = [
        draw_contours(sample.image, (sample.ignore, IGNORED_COLOUR), (sample.mask, SCRATCH_COLOUR))
        for sample in samples
    ]
    return make_image_grid(unlabelled_tiles + labelled_tiles, 4)


def build_auto_figure(work_directory):
    """Return an image grid of `auto`'s inputs, synthetic datasets and predictions. The inputs are rendered images."""
    recipe = load_recipe(
        part="plate", size=240, count=10, clean_share=0, finishes=["rolled"], lights={"rigs": ["dome"]}
    )
    train_directory = render(recipe, seed=1, out=work_directory / "train").out
    test_directory = render(recipe, seed=2, out=work_directory / "test").out
    segmenter = Segmenter.load(auto(train_directory, out=work_directory / "auto", minutes=5).model)

    # If a method has several datasets, the dictionary keeps the one with the earliest modification time.
    manifest_paths = (work_directory / "auto/work").glob(f"*/{DatasetManifest.FILENAME}")
    directory_by_method = {
        DatasetManifest.read(path.parent).recipe.get("method", "render"): path.parent
        for path in sorted(manifest_paths, key=lambda path: path.stat().st_mtime, reverse=True)
    }
    input_column = [
        add_caption(example, "input: 10 labelled", (example.mask, GROUND_TRUTH_COLOUR))
        for example in load_examples(train_directory)
    ]
    synthetic_columns = [
        [add_caption(example, f"generated: {method}") for example in load_examples(directory_by_method[method])]
        for method in ("render", "mean-shift", "transplant")
    ]
    prediction_column = [
        add_caption(example, "prediction: test image", (segmenter.predict_mask(example.image), SCRATCH_COLOUR))
        for example in load_examples(test_directory)
    ]
    columns = [input_column, *synthetic_columns, prediction_column]
    tiles = [tile for row in zip(*columns, strict=True) for tile in row]
    return make_image_grid(tiles, len(columns))


FIGURE_BUILDERS = {
    "parts": build_parts_figure,
    "finishes": build_finishes_figure,
    "rigs": build_rigs_figure,
    "banner": build_banner_figure,
    "auto": build_auto_figure,
}


def main():
    work_directory = Path(sys.argv[1])
    work_directory.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or FIGURE_BUILDERS:
        figure = FIGURE_BUILDERS[name](work_directory)
        write_bytes(FIGURE_DIRECTORY / f"{name}.jpg", encode_image(figure, ".jpg"))


if __name__ == "__main__":
    main()
