import shutil
from pathlib import Path

import pytest


@pytest.fixture
def format_1_directory(tmp_path):
    """Return a writable copy of the files that commit cdab06f wrote; see write_format_1.py."""
    return shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "format_1")
