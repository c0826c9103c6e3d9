"""The `scratchforge` command. Each subcommand imports its implementation only when it runs."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from typer.models import CommandInfo

from scratchforge.cli import evaluation, export, prediction, rendering, synthesis, training, workflows
from scratchforge.cli.app import app
from scratchforge.runtime.errors import InputError, RunError
from scratchforge.runtime.files import escape_undecodable
from scratchforge.runtime.log import logger

__all__ = [
    "evaluation",
    "export",
    "main",
    "prediction",
    "rendering",
    "run_command",
    "synthesis",
    "training",
    "workflows",
]

# Number of allocations between garbage collections. Importing torch creates many long-lived objects.
_GC_THRESHOLD = 100_000
# The order of the commands in --help. Commands that are not listed follow these.
_COMMAND_ORDER = (
    "demo",
    "auto",
    "render",
    "fit",
    "train",
    "pretrain",
    "predict",
    "evaluate",
    "grade",
    "calibrate",
    "study",
    "view",
    "export",
    "doctor",
)


def _get_help_index(command: CommandInfo) -> int:
    name = command.name or getattr(command.callback, "__name__", "")
    return _COMMAND_ORDER.index(name) if name in _COMMAND_ORDER else len(_COMMAND_ORDER)


app.registered_commands.sort(key=_get_help_index)


class _StderrHandler(logging.Handler):
    """A log handler that looks up `sys.stderr` for each record, because progress bars redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(escape_undecodable(self.format(record)), file=sys.stderr, flush=True)


def run_command(arguments: Sequence[str]) -> int:
    """Run one command line, with log messages on stderr, and return its exit status."""
    handler = _StderrHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Some libraries attach a handler to the root logger, which would repeat each message.
    try:
        app(list(arguments), prog_name="scratchforge")
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except (InputError, RunError, OSError) as error:
        logger.error(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
    return 0


def main() -> NoReturn:
    """Run the console script with `sys.argv`. Unlike `run_command`, this changes process-wide settings."""
    gc.set_threshold(_GC_THRESHOLD)
    # With OpenMP's default spin count, two processes that share CPU cores each run ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    exit_status = None

    @atexit.register  # Exit handlers run in reverse order, so this handler runs after those of imported libraries.
    def skip_interpreter_teardown() -> None:
        """Exit without destroying torch's modules, which takes about a second."""
        if exit_status is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_status)

    exit_status = run_command(sys.argv[1:])
    sys.exit(exit_status)
