"""Workflows that combine several stages: `auto`, `study` and `demo`, and the environment check `doctor`.

Exports are imported on first use, so that `doctor` runs even if torch cannot be imported.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
