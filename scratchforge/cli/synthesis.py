"""The `fit` and `synth` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scratchforge.cli.app import app, create_command_group
from scratchforge.cli.options import (
    BitDepth,
    Classes,
    Cluster,
    Count,
    Device,
    Json,
    Out,
    Scratches,
    Seed,
    Steps,
    Workers,
    collect_options,
    print_generation_result,
    print_result,
)

synth_group = create_command_group("Insert scratches into photographs, or into samples of a diffusion model.")
app.add_typer(synth_group, name="synth")


@app.command("fit")
def fit_scratch_statistics(
    photos: Annotated[Path, Argument(help="Labelled photographs.")],
    out: Annotated[Path, Option(help="Output file: TOML if its name ends in .toml, else JSON.", metavar="FILE")],
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Measure the scratches of labelled photographs."""
    options = collect_options(locals(), "photos")
    from scratchforge.textures.defects.fitting import fit, get_plot_path

    statistics = fit(**options)
    plot_path = get_plot_path(out)
    photograph_count = len(statistics.photographs)
    scratch_count = len(statistics.measurements)
    result = {"out": out, "plot": plot_path, "photographs": photograph_count, "scratches": scratch_count}
    print_result(
        result, as_json, f"{out}: {scratch_count} scratches in {photograph_count} photographs; see {plot_path}"
    )


@synth_group.command("train")
def train_diffusion_model(
    clean: Annotated[Path, Argument(help="Clean images, or a labelled dataset whose labelled areas are excluded.")],
    out: Out,
    minutes: Annotated[float | None, Option(help="Budget in minutes.  [default: 3]")] = None,
    steps: Steps = None,
    network: Annotated[str | None, Option(help="small (default), or paper for about 50M parameters.")] = None,
    patch_px: Annotated[int | None, Option(help="Side of the training patches.  [default: 32]")] = None,
    seed: Seed = None,
    bit_depth: BitDepth = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Train a diffusion model of the defect-free surface."""
    options = collect_options(locals())
    from scratchforge.synth import train

    result = train(**options)
    print_result(result, as_json, f"{out}: {result.steps} steps in {result.seconds:.0f} s; see {out / 'samples.png'}")


@synth_group.command("generate")
def generate_samples(
    out: Out,
    model: Annotated[
        Path | None,
        Argument(help="A directory from `synth train`. Optional for darken, cutpaste and transplant on backgrounds."),
    ] = None,
    method: Annotated[
        str | None, Option(help="mean-shift (default), darken, transplant, cutpaste, sdas or equation4.")
    ] = None,
    scratches: Scratches = None,
    backgrounds: Annotated[Path | None, Option(help="Photographs to insert scratches into.", metavar="DIR")] = None,
    donors: Annotated[Path | None, Option(help="Labelled photographs to transplant from.", metavar="DIR")] = None,
    classes: Classes = None,
    contrast: Annotated[float | None, Option(help="8-bit contrast of every scratch; negative is dark.")] = None,
    count: Count = None,
    size: Annotated[str | None, Option(help="Image size.  [default: 256]", metavar="PX|WxH")] = None,
    steps: Annotated[int | None, Option(help="Denoising steps.  [default: 3; sdas 20; equation4 50]")] = None,
    omega: Annotated[float | None, Option(help="The shift of equation4.  [default: 0.05]")] = None,
    distribution: Annotated[str | None, Option(help="Scratch distribution: fitted or uniform.")] = None,
    profile: Annotated[str | None, Option(help="Depth across a scratch: gaussian, flat, or measured by `fit`.")] = None,
    clean_share: Annotated[float | None, Option(help="Fraction of scratch-free samples.  [default: 0.15]")] = None,
    varied_share: Annotated[
        float | None, Option(help="Fraction of backgrounds that get stains and streaks.  [default: 0]")
    ] = None,
    seed: Seed = None,
    bit_depth: BitDepth = None,
    device: Device = "auto",
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Generate a labelled dataset from photographs or from a diffusion model."""
    options = collect_options(locals())
    from scratchforge.synth import generate

    print_generation_result(generate(**options), as_json)
