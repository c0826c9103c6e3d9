"""The root command."""

from typing import Annotated

import typer
from typer import Option


def create_command_group(help_text: str) -> typer.Typer:
    """Return a Typer group with plain-text help and tracebacks."""
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = create_command_group("A dataset factory for scratch inspection.")


@app.callback(invoke_without_command=True)
def print_version(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    if version:
        from scratchforge import __version__

        print(__version__)
