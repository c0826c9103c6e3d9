"""The output directory of `predict`: its manifest, masks, overlays and tables."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from scratchforge.data.images import encode_image
from scratchforge.data.visualization import GROUND_TRUTH_COLOUR, IGNORED_COLOUR, SCRATCH_COLOUR, draw_contours
from scratchforge.runtime.errors import raise_input_errors
from scratchforge.runtime.files import escape_undecodable, write_bytes, write_csv, write_document
from scratchforge.runtime.manifest import Manifest
from scratchforge.runtime.outputs import remove_outputs
from scratchforge.segment.inspection import DetectedDefect, FrameResult, ProductResult, Verdict
from scratchforge.segment.product_grid import Product

type TableRow = dict[str, str | float | bool | None]

_DEFECTS_CSV, _PRODUCTS_CSV, _TABLES_JSON = "defects.csv", "products.csv", "defects.json"
_MASKS, _OVERLAYS = "masks", "overlays"
_SUFFIXES = {_MASKS: ".png", _OVERLAYS: ".jpg"}
_LENGTH_NAMES = ("x", "y", "length", "width")
_PRODUCT_COLUMNS = ("image", *Product._fields, "defects", "verdict", "coverage", "reason")
_VERDICT_COLOURS = {
    Verdict.PASS: GROUND_TRUTH_COLOUR,
    Verdict.FAIL: SCRATCH_COLOUR,
    Verdict.NOT_INSPECTED: IGNORED_COLOUR,
}
_MIN_BOX_THICKNESS_PX = 2
_IMAGE_PX_PER_BOX_PX = 1000  # The box thickness grows by one pixel per this many pixels of the image's longer side.


class PredictionManifest(Manifest):
    """The file predictions.json.

    Attributes:
        threshold: The threshold that was applied.
        bit_depth: The depth with which 16-bit files were read.
        trained_on: The hashes of the model's training images, for the leak check of `evaluate`.
        signatures: The descriptors of the model's training images, for the leak check of `evaluate`.
        skipped_files: Image files under a labelled input that are not part of its dataset.
        files: The masks and overlays that the run may have written. Version 0.1.0 did not store them.
    """

    FILENAME: ClassVar[str] = "predictions.json"
    KIND: ClassVar[str] = "predictions"

    threshold: float
    bit_depth: int | None = None
    trained_on: list[str] = Field(default_factory=list)
    signatures: list[str] = Field(default_factory=list)
    skipped_files: list[str] = Field(default_factory=list)
    files: list[str] | None = None

    @classmethod
    def is_output_directory(cls, directory: Path) -> bool:
        """Return whether `predict` wrote `directory`. A directory with `images/` is a labelled dataset instead."""
        return cls.exists_in(directory) and not (directory / "images").exists()


def _format_output_name(subdirectory: str, stem: str) -> str:
    return f"{subdirectory}/{stem}{_SUFFIXES[subdirectory]}"


def list_output_names(stems: Iterable[str], *, overlays: bool) -> list[str]:
    """Return the relative paths of the masks, and optionally of the overlays, for frames with `stems`."""
    subdirectories = (_MASKS, _OVERLAYS) if overlays else (_MASKS,)
    return [_format_output_name(subdirectory, stem) for stem in stems for subdirectory in subdirectories]


def _find_previous_outputs(directory: Path) -> set[Path]:
    """Return the existing masks and overlays that the manifest in `directory` lists."""
    if not PredictionManifest.exists_in(directory):
        return set()
    stored_names = PredictionManifest.read(directory).files
    if stored_names is None:
        return {path for name, suffix in _SUFFIXES.items() for path in directory.glob(f"{name}/*{suffix}")}
    names = set(stored_names)
    paths = (path for name, suffix in _SUFFIXES.items() for path in directory.glob(f"{name}/**/*{suffix}"))
    return {path for path in paths if escape_undecodable(path.relative_to(directory).as_posix()) in names}


def remove_previous_outputs(directory: Path, output_names: Iterable[str]) -> None:
    """Delete the files that a previous `predict` run wrote into the locked `directory`, except its manifest.

    Args:
        directory: The output directory.
        output_names: The relative paths that this run will write.

    Raises:
        InputError: If one of `output_names` is a file that `predict` did not write. No file is deleted in that case.
    """
    previous_paths = _find_previous_outputs(directory)
    unlisted_paths = {directory / name for name in output_names} - previous_paths
    raise_input_errors(
        [
            f"{path}: exists, and predict did not write it; move it, or choose another output directory"
            for path in sorted(filter(os.path.lexists, unlisted_paths))
        ]
    )
    remove_outputs(directory, (_PRODUCTS_CSV, _DEFECTS_CSV, _TABLES_JSON))
    for path in previous_paths:
        path.unlink()
    for parent in {path.parent for path in previous_paths}:
        if parent.is_dir() and not parent.is_symlink() and not any(parent.iterdir()):
            os.removedirs(parent)  # The removal stops at `directory`, which contains the manifest.


def write_mask(directory: Path, stem: str, result: FrameResult) -> None:
    """Write a frame's mask as a PNG of 0 and 255."""
    write_bytes(directory / _format_output_name(_MASKS, stem), encode_image(result.mask, _SUFFIXES[_MASKS]))


def write_overlay(directory: Path, stem: str, image: np.ndarray, result: FrameResult) -> None:
    """Write a frame with its defects outlined, and with a box in the colour of each product's verdict.

    Args:
        directory: The output directory of `predict`.
        stem: The frame's output stem.
        image: The H×W×C frame.
        result: The frame's mask and verdicts.
    """
    overlay = draw_contours(image, (result.mask, SCRATCH_COLOUR))
    thickness = _MIN_BOX_THICKNESS_PX + max(result.mask.shape) // _IMAGE_PX_PER_BOX_PX
    for product_result in result.products:
        product, verdict = product_result.product, product_result.verdict
        if len(result.products) > 1 or verdict == Verdict.NOT_INSPECTED:
            top_left = (product.left + thickness, product.top + thickness)
            bottom_right = (product.right - thickness, product.bottom - thickness)
            cv2.rectangle(overlay, top_left, bottom_right, _VERDICT_COLOURS[verdict], thickness)
    write_bytes(directory / _format_output_name(_OVERLAYS, stem), encode_image(overlay, _SUFFIXES[_OVERLAYS]))


class ResultTables:
    """Collects the rows of the defect table and the product table."""

    def __init__(self, pixel_size_mm: float | None) -> None:
        self.pixel_size_mm = pixel_size_mm
        self.defect_rows: list[TableRow] = []
        self.product_rows: list[TableRow] = []

    def add_result(self, frame_name: str, result: FrameResult) -> None:
        """Add a row for each defect and each product in `result`."""
        self.defect_rows += [self._format_defect(frame_name, defect) for defect in result.defects]
        self.product_rows += [self._format_product(frame_name, product) for product in result.products]

    def add_unreadable_frame(self, frame_name: str, error: str) -> None:
        """Add one product row, without a box, for a frame that could not be read."""
        row: TableRow = dict.fromkeys(_PRODUCT_COLUMNS)
        row |= {"image": frame_name, "defects": 0, "verdict": Verdict.NOT_INSPECTED, "coverage": 0.0, "reason": error}
        self.product_rows.append(row)

    def count_products(self, verdict: Verdict) -> int:
        """Return the number of products with `verdict`."""
        return sum(row["verdict"] == verdict for row in self.product_rows)

    def write(self, directory: Path) -> None:
        """Write the tables as two CSV files and one JSON file."""
        units = ("px", "mm") if self.pixel_size_mm else ("px",)
        length_columns = [f"{name}_{unit}" for unit in units for name in _LENGTH_NAMES]
        defect_columns = ["image", "row", "column", *length_columns, "area_px", "direction_deg", "contrast", "shallow"]
        write_csv(directory / _DEFECTS_CSV, defect_columns, self.defect_rows)
        write_csv(directory / _PRODUCTS_CSV, _PRODUCT_COLUMNS, self.product_rows)
        write_document(directory / _TABLES_JSON, {"defects": self.defect_rows, "products": self.product_rows})

    def _format_defect(self, frame_name: str, defect: DetectedDefect) -> TableRow:
        properties = defect.properties
        row: TableRow = {"image": frame_name, "row": defect.product.row, "column": defect.product.column}
        lengths_px = (defect.x_px, defect.y_px, properties.length_px, properties.width_px)
        for name, length_px in zip(_LENGTH_NAMES, lengths_px, strict=True):
            row[f"{name}_px"] = round(float(length_px), 1)
            if self.pixel_size_mm:
                row[f"{name}_mm"] = float(f"{length_px * self.pixel_size_mm:.5g}")
        return row | {
            "area_px": defect.area_px,
            "direction_deg": round(properties.direction_deg, 1),
            "contrast": round(properties.contrast.intensity_difference, 1),
            "shallow": properties.contrast.is_shallow,
        }

    @staticmethod
    def _format_product(frame_name: str, result: ProductResult) -> TableRow:
        return {
            "image": frame_name,
            **result.product._asdict(),
            "defects": result.defect_count,
            "verdict": result.verdict,
            "coverage": round(result.coverage, 4),
            "reason": result.reason,
        }
