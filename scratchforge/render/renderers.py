"""Renderers, and the renderer of each quality setting.

`HybridRenderer` takes fine detail from `direct_light`, which is noise-free but omits shadows and interreflections.
Those vary slowly, so a small denoised Cycles render supplies them as a smooth ratio. Pixels where the ratio is
unreliable, at edges and in sharp reflections, are path-traced individually. No step reads a label.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from scratchforge.render.blender.settings import REFERENCE_SETTINGS, CyclesSettings
from scratchforge.render.coarse_correction import GREEN, CoarseCorrection
from scratchforge.render.direct_light import compute_direct_light
from scratchforge.render.material_maps import MaterialMaps
from scratchforge.render.sensor_model import compute_exposure_gain, encode_gamma
from scratchforge.scenes import Scene

if TYPE_CHECKING:  # Importing the session loads bpy, which only a worker process may do.
    from scratchforge.render.blender.session import BlenderSession

# benchmarks/render_speed.py measures the effect of these constants on speed and fidelity.
_RADIANCE_OFFSET = np.float32(0.02)  # Added to exposed radiance, so that ratios are finite in dark regions.
_COARSE_BINNING = 4
_FINE_BINNING = 2
_MAX_COARSE_EDGE_FRACTION = 0.025  # A frame with more edge pixels uses _FINE_BINNING.
_MAX_CORRECTION_RMS = 3.0  # A larger 8-bit correction triggers the refinement pass.
_MIN_SUPPORT = 0.05  # Pixels with less support from valid coarse pixels are path-traced.
# Pixels near an edge are path-traced if their ratio deviates strongly from 1.
_MIN_SUPPORT_IN_SHADOW = 0.8
_SHADOW_RATIO_DEVIATION = 0.15
_MIN_GROOVE_PERTURBATION = 0.02
_MAX_GROOVE_RATIO_DEVIATION = 0.04  # Groove pixels with a larger deviation get a separately estimated ratio.
_GROOVE_SETTINGS = CyclesSettings(samples=32)
_GROOVE_RATIO_KERNEL_SIZE = (9, 9)
_VARIANCE_KERNEL_SIZE = (5, 5)
# Below this fraction of traced pixels, the target variance increases in inverse proportion.
_TYPICAL_TRACED_FRACTION = 0.05
_MAX_VARIANCE_FACTOR = 3
_GROOVE_VARIANCE_FACTOR = 0.5
_CONVERGENCE_EXPONENT = 1.3  # The variance of Sobol sampling falls approximately as samples ** -exponent.


class Renderer(Protocol):
    """Computes the radiance of a scene."""

    def supports_scene(self, scene: Scene) -> bool:
        """Return whether this renderer models everything in `scene`."""
        ...

    def compute_radiance(self, session: "BlenderSession", scene: Scene, maps: MaterialMaps) -> np.ndarray:
        """Render a scene.

        Args:
            session: A session into which `scene` and `maps` are loaded.
            scene: A scene that this renderer supports.
            maps: The scene's material maps.

        Returns:
            (H, W, 3) float32 linear radiance for the scene's undistorted camera.
        """
        ...


@dataclass(frozen=True)
class PathTracer:
    """A `Renderer` that path-traces the whole frame with Cycles."""

    settings: CyclesSettings

    def supports_scene(self, scene: Scene) -> bool:
        return True

    def compute_radiance(self, session: "BlenderSession", scene: Scene, maps: MaterialMaps) -> np.ndarray:
        return session.render_frame(self.settings)


@dataclass(frozen=True)
class HybridRenderer:
    """A `Renderer` that corrects closed-form direct lighting with Cycles."""

    coarse_pass: CyclesSettings  # Settings of the low-resolution render.
    refinement_pass: CyclesSettings | None  # Replaces coarse_pass in frames with many edges or a large correction.
    tolerance: float  # The 8-bit residual above which a pixel is path-traced, and the target noise level.
    initial_samples: int  # Samples for every path-traced pixel.
    additional_samples: tuple[int, ...] = ()  # Ascending sample counts; one is selected per noisy pixel.

    def supports_scene(self, scene: Scene) -> bool:
        return scene.rig.is_distant

    def compute_radiance(self, session: "BlenderSession", scene: Scene, maps: MaterialMaps) -> np.ndarray:
        direct_radiance = compute_direct_light(scene, maps)
        gain = compute_exposure_gain(direct_radiance, maps.part_mask, scene.sensor)
        direct_radiance *= gain
        direct_radiance += _RADIANCE_OFFSET
        correction = self._estimate_correction(session, maps, direct_radiance, gain)
        ratio, support, residual = correction.upsample(direct_radiance.shape)
        radiance = (ratio * direct_radiance - _RADIANCE_OFFSET) / gain

        groove_mask = maps.perturbation > _MIN_GROOVE_PERTURBATION
        trace_mask = maps.edge_mask | (support < _MIN_SUPPORT) | (residual > self.tolerance)
        if self.refinement_pass:
            ratio_deviation = np.abs(ratio[..., GREEN] - 1)
            # Groove walls have different normals from the surrounding surface, so its ratio does not apply to them.
            wall_mask = groove_mask & ~maps.edge_mask & (trace_mask | (ratio_deviation > _MAX_GROOVE_RATIO_DEVIATION))
            is_shadowed = maps.part_mask & (ratio_deviation > _SHADOW_RATIO_DEVIATION)
            trace_mask |= is_shadowed & (support < _MIN_SUPPORT_IN_SHADOW)
            trace_mask &= ~wall_mask
            if wall_mask.any():
                wall_ratio = _estimate_local_ratio(session, wall_mask, direct_radiance, gain)
                radiance[wall_mask] = (wall_ratio * direct_radiance[wall_mask] - _RADIANCE_OFFSET) / gain
        if trace_mask.any():
            radiance[trace_mask] = self._trace_pixels(session, trace_mask, groove_mask, gain)
        return radiance

    def _estimate_correction(
        self, session: "BlenderSession", maps: MaterialMaps, direct_radiance: np.ndarray, gain: float
    ) -> CoarseCorrection:
        """Render at low resolution, with `refinement_pass` if required, and return the correction of the radiance."""

        def render_correction(settings: CyclesSettings, binning: int) -> CoarseCorrection:
            traced_radiance = gain * session.render_frame(settings, binning) + _RADIANCE_OFFSET
            return CoarseCorrection.from_radiance(traced_radiance, direct_radiance, maps, binning)

        if self.refinement_pass and maps.edge_mask.mean() > _MAX_COARSE_EDGE_FRACTION:
            return render_correction(self.refinement_pass, _FINE_BINNING)
        correction = render_correction(self.coarse_pass, _COARSE_BINNING)
        if self.refinement_pass and correction.correction_rms > _MAX_CORRECTION_RMS:
            return render_correction(self.refinement_pass, _COARSE_BINNING)
        return correction

    def _trace_pixels(
        self, session: "BlenderSession", trace_mask: np.ndarray, groove_mask: np.ndarray, gain: float
    ) -> np.ndarray:
        """Path-trace the N pixels of `trace_mask` adaptively, and return their (N, 3) radiance.

        Two independent estimates give each pixel's variance, which selects its number of additional samples.
        """
        rows, columns = np.nonzero(trace_mask)
        half_settings = CyclesSettings(samples=self.initial_samples // 2)
        estimates = session.render_pixels(np.tile(rows, 2), np.tile(columns, 2), half_settings).reshape(2, -1, 3)
        radiance = estimates.mean(axis=0)
        if not self.additional_samples:
            return radiance

        variance = _estimate_variance(gain * estimates, trace_mask)
        required_reduction = variance / self._compute_target_variance(trace_mask, groove_mask)
        variance_reductions = (np.array(self.additional_samples) / self.initial_samples) ** _CONVERGENCE_EXPONENT
        # The index is -1 for a pixel that already meets its target.
        sample_count_indices = np.searchsorted([1, *variance_reductions[:-1]], required_reduction) - 1
        for index, samples in enumerate(self.additional_samples):
            is_selected = sample_count_indices == index
            if is_selected.any():
                settings = CyclesSettings(samples=samples, seed=1)
                new_estimate = session.render_pixels(rows[is_selected], columns[is_selected], settings)
                inverse_variance_weight = variance_reductions[index] / (variance_reductions[index] + 1)
                radiance[is_selected] += (new_estimate - radiance[is_selected]) * inverse_variance_weight
        return radiance

    def _compute_target_variance(self, trace_mask: np.ndarray, groove_mask: np.ndarray) -> np.ndarray:
        """Return the acceptable 8-bit variance of each pixel of `trace_mask`, which is lowest in grooves."""
        base_variance = self.tolerance**2
        scaled_variance = base_variance * _TYPICAL_TRACED_FRACTION / trace_mask.mean()
        surface_variance = np.clip(scaled_variance, base_variance, _MAX_VARIANCE_FACTOR * base_variance)
        return np.where(groove_mask[trace_mask], _GROOVE_VARIANCE_FACTOR * base_variance, surface_variance)


REFERENCE_RENDERER = PathTracer(REFERENCE_SETTINGS)
QUALITIES: dict[str, Renderer] = {
    "draft": HybridRenderer(
        coarse_pass=CyclesSettings(samples=1, denoising_quality="FAST"),
        refinement_pass=None,
        tolerance=np.inf,
        initial_samples=2,
    ),
    "default": HybridRenderer(
        coarse_pass=CyclesSettings(samples=2, denoising_quality="FAST"),
        refinement_pass=CyclesSettings(samples=4, denoising_quality="BALANCED"),
        tolerance=7,
        initial_samples=4,
        additional_samples=(16, 32, 64),
    ),
    "reference": REFERENCE_RENDERER,
}


def select_renderer(requested: Renderer, scene: Scene) -> Renderer:
    """Return `requested` if it supports `scene`, and otherwise the reference path tracer."""
    return requested if requested.supports_scene(scene) else REFERENCE_RENDERER


def _estimate_variance(exposed_estimates: np.ndarray, trace_mask: np.ndarray) -> np.ndarray:
    """Return the 8-bit variance of the mean of two (N, 3) estimates, averaged over nearby pixels of `trace_mask`."""
    first_intensity, second_intensity = encode_gamma(exposed_estimates)[..., GREEN]
    error = (first_intensity - second_intensity) / 2
    accumulator = np.zeros((*trace_mask.shape, 2), np.float32)
    accumulator[trace_mask] = np.column_stack([error**2, np.ones_like(error)])
    squared_error_sums, counts = cv2.blur(accumulator, _VARIANCE_KERNEL_SIZE)[trace_mask].T
    return squared_error_sums / counts


def _estimate_local_ratio(
    session: "BlenderSession", mask: np.ndarray, direct_radiance: np.ndarray, gain: float
) -> np.ndarray:
    """Return the (N, 1) ratio of path-traced to direct radiance in `mask`, averaged over nearby pixels of `mask`."""
    rows, columns = np.nonzero(mask)
    traced_radiance = gain * session.render_pixels(rows, columns, _GROOVE_SETTINGS) + _RADIANCE_OFFSET
    direct_green = direct_radiance[mask, GREEN]
    local_rows = rows - rows.min()
    local_columns = columns - columns.min()
    accumulator = np.zeros((local_rows.max() + 1, local_columns.max() + 1, 2), np.float32)
    # Dividing by the square root reduces the weight of highlights, approximately as gamma encoding does.
    weighted_pairs = np.column_stack([traced_radiance[:, GREEN], direct_green]) / np.sqrt(direct_green)[:, None]
    accumulator[local_rows, local_columns] = weighted_pairs
    blurred_accumulator = cv2.blur(accumulator, _GROOVE_RATIO_KERNEL_SIZE, borderType=cv2.BORDER_CONSTANT)
    local_sums = blurred_accumulator[local_rows, local_columns]
    return local_sums[:, :1] / local_sums[:, 1:]
