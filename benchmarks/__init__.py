"""The measurements in docs/figures.md. Run each from the repository's root with `python -m benchmarks.NAME`."""

import os
from pathlib import Path

# Worker processes must be able to import these modules.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")]))
