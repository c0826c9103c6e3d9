"""Prediction on image files: masks, overlays, a defect table and a verdict for each product."""

import time
from dataclasses import dataclass
from pathlib import Path

from scratchforge.data.bit_depth import validate_bit_depth
from scratchforge.measure import MIN_DEFECT_AREA_PX
from scratchforge.runtime.errors import InputError, raise_input_errors
from scratchforge.runtime.files import PathLike, escape_undecodable
from scratchforge.runtime.log import logger
from scratchforge.runtime.outputs import lock_output_directory
from scratchforge.runtime.progress import track_progress
from scratchforge.segment.frame_listing import Frame, list_frames
from scratchforge.segment.frame_reader import FrameReader
from scratchforge.segment.inspection import PredictionConfig, Verdict, inspect_frame
from scratchforge.segment.prediction_files import (
    PredictionManifest,
    ResultTables,
    list_output_names,
    remove_previous_outputs,
    write_mask,
    write_overlay,
)
from scratchforge.segment.product_grid import parse_layout
from scratchforge.segment.segmenter import Segmenter


@dataclass(frozen=True)
class PredictResult:
    """The counts of a `predict` run. Each page of a file counts as an image."""

    out: Path
    images: int
    defects: int
    products: int
    failed_products: int
    seconds: float
    uninspected_products: int


def predict(
    model: PathLike | Segmenter,
    images: PathLike,
    *,
    out: PathLike,
    threshold: float | None = None,
    pixel_size_mm: float | None = None,
    products: str = "1x1",
    min_area_px: int = MIN_DEFECT_AREA_PX,
    min_coverage: float | None = None,
    bit_depth: int | None = None,
    overlays: bool = True,
    device: str = "auto",
    prune: int | None = None,
) -> PredictResult:
    """Inspect every page of every image file under `images`, and write the results.

    Args:
        model: A directory written by `train`, "base", or a loaded segmenter.
        images: An image file, a directory tree of images, or a labelled dataset.
        out: The output directory: new, empty, or an earlier output of `predict`, which is replaced.
        threshold: The probability above which a pixel is a defect. None uses the model's value.
        pixel_size_mm: The size of a pixel on the part, to report lengths in millimetres too.
        products: "ROWSxCOLUMNS" divides each frame evenly; "auto" divides it at the gaps between products.
        min_area_px: Smaller components stay in the mask, but are not listed and fail no product.
        min_coverage: The fraction of a product that must lie in the model's crop for it to pass. None means 1 in a
            frame with several products, and any positive fraction in a frame with one product.
        bit_depth: The significant bits of 16-bit files: 8, 10, 12, 14 or 16. None uses the model's value, or infers
            one from all the frames.
        overlays: Whether to write overlays.
        device: "auto", "cpu" or "gpu". Ignored for a loaded segmenter.
        prune: Run a U-Net++ only up to this level, 1 to 3. Ignored for a loaded segmenter.

    Returns:
        The counts of images, defects and verdicts.

    Raises:
        InputError: If an argument is invalid or `out` holds other files; or, after all the results are written, if
            a frame could not be read.
    """
    start_time = time.monotonic()
    output_directory = Path(out)
    config = PredictionConfig.parse(
        {
            "threshold": threshold,
            "pixel_size_mm": pixel_size_mm,
            "products": products,
            "min_area_px": min_area_px,
            "min_coverage": min_coverage,
            "overlays": overlays,
        }
    )
    parse_layout(config.products)
    validate_bit_depth(bit_depth)
    frames, skipped_paths = list_frames(Path(images))
    segmenter = model if isinstance(model, Segmenter) else Segmenter.load(model, device, prune)
    with lock_output_directory(output_directory, PredictionManifest.is_output_directory):
        _require_frames_outside(frames, output_directory)
        reader = FrameReader(frames, segmenter, bit_depth)
        output_names = list_output_names((frame.stem for frame in frames), overlays=config.overlays)
        remove_previous_outputs(output_directory, output_names)
        manifest = PredictionManifest(
            threshold=config.threshold or segmenter.threshold,
            bit_depth=reader.bit_depth,
            trained_on=segmenter.trained_on,
            signatures=segmenter.signatures,
            skipped_files=[escape_undecodable(path.relative_to(images).as_posix()) for path in skipped_paths],
            files=[escape_undecodable(name) for name in output_names],
        )
        manifest.write(output_directory)
        tables, errors = _inspect_frames(segmenter, frames, reader, config, output_directory)
        tables.write(output_directory)
    _log_omissions(tables, skipped_paths)
    raise_input_errors(errors)
    return PredictResult(
        out=output_directory,
        images=len(frames),
        defects=len(tables.defect_rows),
        products=len(tables.product_rows),
        failed_products=tables.count_products(Verdict.FAIL),
        seconds=round(time.monotonic() - start_time, 2),
        uninspected_products=tables.count_products(Verdict.NOT_INSPECTED),
    )


def _require_frames_outside(frames: list[Frame], output_directory: Path) -> None:
    """Raise `InputError` if a frame is inside `output_directory`, where removing previous outputs could delete it."""
    resolved_directory = output_directory.resolve()
    for frame in frames:
        if frame.item.image.resolve().is_relative_to(resolved_directory):
            raise InputError(f"{frame.item.image}: is inside the output directory {output_directory}; change --out")


def _inspect_frames(
    segmenter: Segmenter, frames: list[Frame], reader: FrameReader, config: PredictionConfig, output_directory: Path
) -> tuple[ResultTables, list[str]]:
    """Write each frame's mask and overlay. Return the tables, and the errors of the unreadable frames."""
    tables = ResultTables(config.pixel_size_mm)
    errors = []
    for frame in track_progress("Predicting", frames):
        try:
            image = reader.read_frame(frame)
        except InputError as error:
            errors.append(str(error))
            tables.add_unreadable_frame(frame.name, str(error))
            continue
        result = inspect_frame(segmenter, image, config)
        tables.add_result(frame.name, result)
        write_mask(output_directory, frame.stem, result)
        if config.overlays:
            write_overlay(output_directory, frame.stem, image, result)
    return tables, errors


def _log_omissions(tables: ResultTables, skipped_paths: list[Path]) -> None:
    if skipped_paths:
        logger.warning(
            f"{len(skipped_paths)} image files are not part of the labelled dataset and were skipped, such as "
            f"{skipped_paths[0]}; {PredictionManifest.FILENAME} lists them"
        )
    uninspected_rows = [row for row in tables.product_rows if row["verdict"] == Verdict.NOT_INSPECTED]
    if uninspected_rows:
        first_row = uninspected_rows[0]
        logger.warning(
            f"{len(uninspected_rows)} of {len(tables.product_rows)} products were not inspected; the first is in "
            f"{first_row['image']}: {first_row['reason']}"
        )
