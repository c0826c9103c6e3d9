"""The Blender adapter: the only package that imports bpy."""
