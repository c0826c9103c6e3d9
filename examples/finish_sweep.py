"""Render one view and one set of scratches with six finishes, and save each scene as a .blend file.

python examples/finish_sweep.py OUTPUT_DIRECTORY
"""

import sys

from scratchforge.evaluate import view
from scratchforge.render import render

output_directory = sys.argv[1]
sweep = {"roughness": [0.2, 0.4, 0.6], "metallic": [0, 1]}
result = render(
    out=output_directory, part="blade", finishes=["brushed"], sweep=sweep, count=6, size=256, save_blend=True
)
gallery_path = view(result.out).out
print(f"Open {gallery_path}, or a scene in {result.out / 'blend'}")
