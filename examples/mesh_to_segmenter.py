"""Train a segmenter on renders of a part, and evaluate it on renders with another seed.

python examples/mesh_to_segmenter.py OUT [MESH_FILE]
"""

import sys
from pathlib import Path

from scratchforge.evaluate import evaluate
from scratchforge.render import render
from scratchforge.segment import train

output_directory = Path(sys.argv[1])
part = sys.argv[2] if len(sys.argv) > 2 else "blade"

training_set = render(part=part, count=60, size=192, out=output_directory / "train").out
test_set = render(part=part, count=12, size=192, seed=1, out=output_directory / "test").out
model_directory = train(training_set, steps=200, out=output_directory / "model").out
scores = evaluate(model_directory, test_set)
print(f"IoU on simulated images: {scores.iou:.3f}")
