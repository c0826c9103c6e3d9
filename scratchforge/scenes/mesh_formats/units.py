"""The physical size of a mesh file."""

from scratchforge.runtime.errors import InputError
from scratchforge.scenes.mesh_formats.types import MeshFile

_MM_PER_UNIT = {
    "micrometres": 0.001,
    "millimetres": 1.0,
    "centimetres": 10.0,
    "inches": 25.4,
    "feet": 304.8,
    "metres": 1000.0,
}
_ABBREVIATIONS = {
    "um": "micrometres",
    "µm": "micrometres",
    "micron": "micrometres",
    "microns": "micrometres",
    "mm": "millimetres",
    "cm": "centimetres",
    "in": "inches",
    "inch": "inches",
    "ft": "feet",
    "foot": "feet",
    "m": "metres",
}
# The range of part sizes that selects between conflicting units.
_MIN_PLAUSIBLE_SIZE_MM = 1
_MAX_PLAUSIBLE_SIZE_MM = 10_000


def parse_unit(name: str) -> str | None:
    """Return the canonical name of a length unit such as "mm" or "Millimeter", or None if `name` is unknown."""
    normalized_name = name.strip().lower().replace("meter", "metre")
    candidate_names = (normalized_name, f"{normalized_name}s", _ABBREVIATIONS.get(normalized_name))
    return next((unit for unit in candidate_names if unit in _MM_PER_UNIT), None)


def resolve_size(mesh_file: MeshFile) -> tuple[float, str]:
    """Determine the physical size of a mesh.

    Args:
        mesh_file: The mesh and the units that its file declares.

    Returns:
        The longest side in millimetres, and a description of how it was determined.

    Raises:
        InputError: If the declared units conflict and the size does not select one, or the size exceeds 10 m.
    """
    if mesh_file.format_unit is None:
        unit = "metres" if mesh_file.extent < _MIN_PLAUSIBLE_SIZE_MM else "millimetres"
        size_source = f"unit inferred as {unit}; override it with --part-size-mm"
    else:
        unit = _select_declared_unit(mesh_file, mesh_file.format_unit)
        size_source = f"the file declares {unit}"
    return mesh_file.extent * _MM_PER_UNIT[unit], size_source


def _select_declared_unit(mesh_file: MeshFile, format_unit: str) -> str:
    """Return the one declared unit that gives a plausible size.

    Some glTF exporters write millimetres, which violates the specification. Others convert to metres and keep the
    source unit in the metadata, so neither declaration takes precedence.
    """
    size_mm_by_unit = {unit: mesh_file.extent * mm_per_unit for unit, mm_per_unit in _MM_PER_UNIT.items()}
    declared_units = list(dict.fromkeys([format_unit, *mesh_file.annotated_units]))
    plausible_units = [unit for unit in declared_units if size_mm_by_unit[unit] <= _MAX_PLAUSIBLE_SIZE_MM]
    if len(plausible_units) > 1:
        plausible_units = [unit for unit in plausible_units if size_mm_by_unit[unit] >= _MIN_PLAUSIBLE_SIZE_MM]
    if len(plausible_units) == 1:
        return plausible_units[0]
    listed_units = declared_units if len(declared_units) > 1 else dict.fromkeys([format_unit, "millimetres"])
    size_descriptions = " or ".join(f"{size_mm_by_unit[unit]:,.6g} mm if the unit is {unit}" for unit in listed_units)
    raise InputError(
        f"{mesh_file.path}: ambiguous size: the longest side is {size_descriptions}; specify it with --part-size-mm"
    )
