"""The options and the output format that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from scratchforge.runtime.files import encode_json, escape_undecodable

if TYPE_CHECKING:
    from scratchforge.data import GenerationResult

Out = Annotated[Path, Option(help="Output directory.", metavar="DIR")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Seed = Annotated[int | None, Option(help="Random seed.  [default: 0]")]
Device = Annotated[str, Option(help="auto, cpu or gpu.")]
Workers = Annotated[int | None, Option(help="Worker processes.  [default: from cores, memory and GPUs]")]
Count = Annotated[int | None, Option(help="Number of samples.  [default: 100]")]
Scratches = Annotated[Path | None, Option(help="Scratch statistics from `fit`.", metavar="FILE")]
Cluster = Annotated[
    str | None, Option(help="Generate the samples on this Dask scheduler's workers.", metavar="ADDRESS")
]
Classes = Annotated[
    list[str] | None,
    Option(
        "--class",
        help="The label class that marks scratches: a name, a mask value, or all; may be repeated.",
        metavar="NAME",
    ),
]
Minutes = Annotated[float | None, Option(help="Budget in minutes.")]
Steps = Annotated[int | None, Option(help="Budget in steps.")]
BitDepth = Annotated[
    int | None, Option(help="Significant bits in 16-bit image files: 8, 10, 12, 14 or 16.  [default: inferred]")
]
Prune = Annotated[int | None, Option(help="Run a unet++ only to this level, 1 to 3.")]


def collect_options(arguments: dict[str, Any], *dataset_parameters: str) -> dict[str, Any]:
    """Convert a command's arguments to the keyword arguments of its Python function.

    Args:
        arguments: The command's `locals()`. Values that are None, and `as_json`, are dropped.
        dataset_parameters: Names of the arguments that are labelled datasets. If --class was given, they are opened
            with those classes, and `classes` is dropped.
    """
    options = {name: value for name, value in arguments.items() if value is not None and name != "as_json"}
    classes = options.pop("classes", None) if dataset_parameters else None
    if not classes:
        return options
    from scratchforge.data.dataset import open_dataset, open_photographs

    for name in options.keys() & dataset_parameters:
        open_source = open_photographs if name == "real" else open_dataset  # --real accepts clean images.
        if isinstance(options[name], list):
            options[name] = [open_source(path, classes) for path in options[name]]
        else:
            options[name] = open_source(options[name], classes)
    return options


def print_result(result: object, as_json: bool, text: str) -> None:
    """Print `result` (a dict, dataclass or pydantic model) as one line of JSON if `as_json`, and `text` otherwise."""
    print(encode_json(result, ascii_only=True).decode() if as_json else escape_undecodable(text))


def format_number(value: float | None, decimals: int = 3) -> str:
    """Format `value` with a fixed number of decimals, and None as a dash."""
    return "-" if value is None else f"{value:.{decimals}f}"


def print_generation_result(result: "GenerationResult", as_json: bool) -> None:
    """Print the result of `render` or `synth generate`."""
    text = f"{result.out}: {result.count} samples, {result.made} of them generated in {result.seconds:.1f} s"
    print_result(result, as_json, text)
