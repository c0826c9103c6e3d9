"""The `predict` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scratchforge.cli.app import app
from scratchforge.cli.options import BitDepth, Device, Json, Out, Prune, collect_options, print_result

_MIN_COVERAGE_HELP = (
    "Fraction of a product that must lie in the model's crop to pass.  [default: 1 if a frame has several products]"
)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A directory written by `train`, or base.")],
    images: Annotated[Path, Argument(help="An image file, or a directory tree of them.")],
    out: Out,
    pixel_size_mm: Annotated[float | None, Option(help="Also report lengths in millimetres.")] = None,
    products: Annotated[str | None, Option(help="Products in a frame: auto, or ROWSxCOLUMNS.  [default: 1x1]")] = None,
    threshold: Annotated[float | None, Option(help="Probability threshold.  [default: the model's]")] = None,
    min_area_px: Annotated[int | None, Option(help="Minimum area of a listed defect.  [default: 8]")] = None,
    min_coverage: Annotated[float | None, Option(help=_MIN_COVERAGE_HELP)] = None,
    bit_depth: BitDepth = None,
    overlays: Annotated[bool, Option(help="Write overlays.")] = True,
    prune: Prune = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Find scratches: masks, overlays, a defect table and a verdict for each product."""
    options = collect_options(locals())
    from scratchforge import segment

    result = segment.predict(**options)
    verdicts = f"{result.failed_products} of {result.products} products fail"
    if result.uninspected_products:
        verdicts += f", {result.uninspected_products} not inspected"
    print_result(result, as_json, f"{out}: {result.defects} defects in {result.images} images; {verdicts}")
