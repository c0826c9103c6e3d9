"""Rendering with Cycles. Only the `blender` subpackage imports bpy, and only in worker processes.

`render` is imported lazily, so that `environment` can be used without the 3-D libraries.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
