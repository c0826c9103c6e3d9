"""The `render` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scratchforge.cli.app import app
from scratchforge.cli.options import (
    Cluster,
    Count,
    Device,
    Json,
    Out,
    Scratches,
    Seed,
    Workers,
    collect_options,
    print_generation_result,
)


@app.command()
def render(
    out: Out,
    recipe: Annotated[Path | None, Argument(help="A TOML recipe. Flags override it.")] = None,
    part: Annotated[str | None, Option(help="blade, plate, facet, or a mesh file.", metavar="NAME|FILE")] = None,
    part_size_mm: Annotated[
        float | None, Option(help="Length of the part's longest side.  [default: from the file]")
    ] = None,
    scratches: Scratches = None,
    count: Count = None,
    size: Annotated[str | None, Option(help="Frame size.  [default: 512]", metavar="PX|WxH")] = None,
    quality: Annotated[str | None, Option(help="draft, default or reference.")] = None,
    labels: Annotated[str | None, Option(help="visible, geometric or widened.  [default: visible]")] = None,
    save_blend: Annotated[bool, Option("--save-blend", help="Also write each scene to DIR/blend.")] = False,
    seed: Seed = None,
    device: Device = "auto",
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Render a labelled dataset of a part with Cycles."""
    options = collect_options(locals())
    if labels is not None:
        options["labels"] = {"policy": labels}
    from scratchforge.render import render

    print_generation_result(render(**options), as_json)
