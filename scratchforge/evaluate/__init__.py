"""Scoring of masks, grading of finishes, calibration of recipes, and dataset galleries.

Each name imports its module on first use, so that scoring a directory of masks needs no 3-D library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
