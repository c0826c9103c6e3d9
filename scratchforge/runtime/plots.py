"""Writing matplotlib figures. matplotlib is imported only when a figure is created."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scratchforge.runtime.files import write_bytes


@contextmanager
def write_figure(*paths: Path, size_in: tuple[float, float]) -> Iterator[Any]:
    """Yield a figure of `size_in` inches, then write it to each of `paths` in the format of its suffix."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: Any = {"axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False}
    with rc_context(style):
        figure = Figure(size_in, dpi=130, layout="constrained")
        yield figure
        for path in paths:
            content = io.BytesIO()
            figure.savefig(content, format=path.suffix[1:])
            write_bytes(path, content.getvalue())
