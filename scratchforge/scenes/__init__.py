"""Scene description: parts, cameras, lights and scratch placement. No module here imports Blender."""

from scratchforge.scenes.cameras import Camera
from scratchforge.scenes.parts import Part
from scratchforge.scenes.recipe import Recipe, load_recipe
from scratchforge.scenes.scene import Scene, sample_scene

__all__ = ["Camera", "Part", "Recipe", "Scene", "load_recipe", "sample_scene"]
