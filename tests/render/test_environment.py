import pytest

from scratchforge import RunError
from scratchforge.render import environment


def test_missing_library_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(environment._DEBIAN_PACKAGES, "libabsent.so.1", "libabsent1")
    with pytest.raises(RunError, match=r"apt-get install -y libabsent1$"):
        environment.require_blender()
