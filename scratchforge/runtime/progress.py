"""Progress reporting: a bar on a terminal, and periodic log records elsewhere."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from scratchforge.runtime.files import escape_undecodable
from scratchforge.runtime.log import logger

_LOG_INTERVAL_S = 20


@contextmanager
def report_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction of a job, from 0 to 1."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _create_progress_logger(label)
        return
    label_column = TextColumn("{task.description}", markup=False)
    columns = label_column, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(escape_undecodable(label), total=1)
        yield lambda fraction: bar.update(task_id, completed=fraction)


def track_progress[T](label: str, items: Sequence[T]) -> Iterator[T]:
    """Yield `items`, and report the fraction consumed."""
    with report_progress(label) as update_progress:
        for index, item in enumerate(items):
            update_progress(index / len(items))
            yield item


def _create_progress_logger(label: str) -> Callable[[float], None]:
    last_log_time = time.monotonic()

    def log_progress(fraction: float) -> None:
        nonlocal last_log_time
        if time.monotonic() - last_log_time > _LOG_INTERVAL_S:
            last_log_time = time.monotonic()
            logger.info(f"{label}: {fraction:.0%}")

    return log_progress
