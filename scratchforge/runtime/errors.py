"""The two exception types that commands report without a traceback."""

from collections.abc import Sequence

_MAX_LISTED_ERRORS = 50


class InputError(ValueError):
    """An input file or a setting is invalid (exit status 2)."""


class RunError(RuntimeError):
    """The input was valid, but the job failed (exit status 1)."""


def raise_input_errors(messages: Sequence[str]) -> None:
    """Raise one InputError that lists `messages`, unless `messages` is empty."""
    if not messages:
        return
    if len(messages) == 1:
        raise InputError(messages[0])
    lines = [f"{len(messages)} errors:", *messages[:_MAX_LISTED_ERRORS]]
    if len(messages) > _MAX_LISTED_ERRORS:
        lines.append(f"and {len(messages) - _MAX_LISTED_ERRORS} more")
    raise InputError("\n  ".join(lines))
