"""Domain-randomised labelled images, made in milliseconds with no renderer: the base model's main training data."""

from scratchforge.procedural.damage import DefectHint
from scratchforge.procedural.generator import ProceduralGenerator
from scratchforge.procedural.painting import add_defects

__all__ = ["DefectHint", "ProceduralGenerator", "add_defects"]
