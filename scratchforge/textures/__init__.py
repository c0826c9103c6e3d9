"""Defect models, the scratch distribution and surface finishes, shared by all generators."""

from scratchforge.textures.defects.distribution import ScratchStatistics
from scratchforge.textures.defects.fitting import fit
from scratchforge.textures.defects.scratch import Scratch
from scratchforge.textures.materials.finishes import Finish

__all__ = ["Finish", "Scratch", "ScratchStatistics", "fit"]
