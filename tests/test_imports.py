import subprocess
import sys

# Libraries that configure the process when imported are loaded first, so that only this package's effects count.
SCRIPT = """
import gc, importlib, logging, os, pkgutil
import cv2, diffusers, segmentation_models_pytorch, torch
from PIL import Image, ImageFile

def read_process_state():
    loggers = [logging.getLogger(name) for name in ("", "scratchforge", "timm.models._builder", "trimesh")]
    return {
        "Pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "environment": dict(os.environ),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "log levels": [logger.level for logger in loggers],
        "log handlers": [list(logger.handlers) for logger in loggers[:2]],
    }

expected = read_process_state()
import scratchforge
for module in pkgutil.walk_packages(scratchforge.__path__, "scratchforge."):
    if not module.name.startswith(("scratchforge.__main__", "scratchforge.render.blender.")):
        importlib.import_module(module.name)
actual = read_process_state()
print([key for key in expected if actual[key] != expected[key]])
"""


def test_importing_every_module_changes_no_process_state():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False)
    assert process.stdout == "[]\n", process.stderr
