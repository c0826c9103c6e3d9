"""Meshes of the built-in parts. Each has length 1 along x, its longest side."""

import numpy as np
from trimesh.geometry import triangulate_quads

from scratchforge.scenes.meshes import Mesh

_SECTION_POINT_COUNT = 96
_SECTION_COUNT = 48
_ROOT_CHORD = 0.56  # Relative to the span.
_TWIST_AXIS_POSITION = 0.45  # Distance from the leading edge, as a fraction of the chord.
# The NACA four-digit half-thickness, for a thickness of 12% of the chord and an open trailing edge.
_NACA_SCALE = 0.6
_NACA_ROOT_COEFFICIENT = 0.2969
_NACA_POLYNOMIAL = (-0.1015, 0.2843, -0.3516, -0.126, 0)


def build_blade_mesh(twist_deg: float, camber: float, taper: float) -> Mesh:
    """Build a closed, twisted aerofoil.

    Args:
        twist_deg: Rotation of the tip section relative to the root section.
        camber: Maximum height of the camber line, as a fraction of the chord.
        taper: Ratio of the tip chord to the root chord.

    Returns:
        The mesh, with a span of 1.
    """
    span = np.linspace(0, 1, _SECTION_COUNT)[:, None]
    chord_lengths = _ROOT_CHORD * (1 + (taper - 1) * span)
    rotations = np.exp(1j * np.radians(twist_deg) * (span - 0.5))
    sections = chord_lengths * _compute_aerofoil_section(camber) * rotations
    vertices = np.stack([np.broadcast_to(span, sections.shape), sections.real, sections.imag], axis=2).reshape(-1, 3)

    indices = np.arange(len(vertices)).reshape(_SECTION_COUNT, _SECTION_POINT_COUNT)
    next_indices = np.roll(indices, -1, axis=1)
    side_quads = np.stack([indices[:-1], indices[1:], next_indices[1:], next_indices[:-1]], axis=2).reshape(-1, 4)
    upper_indices = np.arange(_SECTION_POINT_COUNT // 2)
    lower_indices = -upper_indices % _SECTION_POINT_COUNT
    next_lower_indices = (lower_indices - 1) % _SECTION_POINT_COUNT
    root_quads = np.column_stack([upper_indices, upper_indices + 1, next_lower_indices, lower_indices])
    tip_quads = indices[-1, 0] + root_quads[:, ::-1]
    return Mesh(vertices, triangulate_quads(np.vstack([side_quads, root_quads, tip_quads])))


def build_slab_mesh(width: float, thickness: float, chamfer: float) -> Mesh:
    """Build a box of length 1 with chamfered top edges.

    Args:
        width: Extent along y.
        thickness: Extent along z.
        chamfer: Width and height of the chamfer.

    Returns:
        The mesh, with its top face at z = 0.
    """
    corner_signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    rings = []
    for inset, z in ((0, -thickness), (0, -chamfer), (chamfer, 0)):
        corners = corner_signs * [0.5 - inset, width / 2 - inset]
        rings.append(np.column_stack([corners, np.full(4, z)]))
    side_quads = [
        (ring_start + corner, ring_start + (corner + 1) % 4, ring_start + 4 + (corner + 1) % 4, ring_start + 4 + corner)
        for ring_start in (0, 4)
        for corner in range(4)
    ]
    bottom_quad = (3, 2, 1, 0)
    top_quad = (8, 9, 10, 11)
    return Mesh(np.vstack(rings), triangulate_quads([bottom_quad, *side_quads, top_quad]))


def _compute_aerofoil_section(camber: float) -> np.ndarray:
    """Return the outline of a section of unit chord as complex numbers, with the twist axis at 0."""
    angles = np.linspace(0, 2 * np.pi, _SECTION_POINT_COUNT, endpoint=False)
    x = (1 - np.cos(angles)) / 2
    half_thickness = _NACA_SCALE * (_NACA_ROOT_COEFFICIENT * np.sqrt(x) + np.polyval(_NACA_POLYNOMIAL, x))
    camber_line = 4 * camber * x * (1 - x)
    side_signs = np.sign(np.sin(angles) + 1e-9)
    return x - _TWIST_AXIS_POSITION + 1j * (camber_line + half_thickness * side_signs)
