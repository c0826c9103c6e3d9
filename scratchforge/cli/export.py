"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scratchforge.cli.app import app
from scratchforge.cli.options import BitDepth, Classes, Json, Prune, print_result
from scratchforge.runtime.errors import InputError


@app.command()
def export(
    source: Annotated[Path, Argument(help="A dataset, or a model directory for onnx.")],
    file_format: Annotated[str, Option("--format", help="coco, yolo or onnx.")],
    out: Annotated[Path, Option(help="Output directory, or output file for onnx.", metavar="PATH")],
    prune: Prune = None,
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Export a dataset for other trainers, or a segmenter for use without torch."""
    if file_format.lower() == "onnx":
        from scratchforge.segment import export_onnx

        print_result({"out": export_onnx(source, out, prune), "format": "onnx"}, as_json, f"Wrote {out}")
    elif file_format.lower() in ("coco", "yolo"):
        from scratchforge.data import export_dataset, open_dataset

        dataset = open_dataset(source, classes or (), bit_depth=bit_depth)
        result = export_dataset(dataset, format=file_format, out=out)
        summary = f"{out}: {result.scratches} scratches in {result.images} images"
        if result.train_command:
            summary += f"\nTo avoid fragmenting thin scratch masks, train with: {result.train_command}"
        print_result(result, as_json, summary)
    else:
        raise InputError(f"format: expected coco, yolo or onnx, got {file_format!r}")
