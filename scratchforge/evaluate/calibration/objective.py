"""The residuals that calibration minimises: differences in shading and texture between previews and photographs."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import trim_mean

from scratchforge.data.images import to_greyscale
from scratchforge.evaluate.calibration.matched_scene import MatchedScene, build_matched_scene, create_midpoint_rig
from scratchforge.evaluate.calibration.parameters import Candidate
from scratchforge.evaluate.calibration.preview import render_preview
from scratchforge.evaluate.calibration.references import Reference
from scratchforge.measure.texture import compute_block_energies_db, compute_block_means
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.scenes import Recipe
from scratchforge.scenes.scene import sample_machining_marks
from scratchforge.textures import Finish

CALIBRATED_FINISH_NAME = "calibrated"
_SHADING_BLOCK_PX = 8
_MIN_BLOCK_COVERAGE = 0.6  # Fraction of a block that must be defect-free surface.
_SCRATCH_WEIGHT = 0.1  # Weight of an intensity error on a scratch, relative to one in the shading.
_SCRATCH_PIXEL_STRIDE = 5
_TRIM_FRACTION = 0.2  # Fraction of the blocks that is discarded at each end before averaging.
_BLOCK_GROUP_COUNT = 3
_SATURATION_INTENSITY = 225  # Above this 8-bit intensity, clipping removes a random part of a block's texture.
_MIN_RETAINED_BLOCK_FRACTION = 0.25
_DEFAULT_REFLECTANCE = 0.2  # Applies under automatic exposure, where the reflectance is not fitted.
_COATING_METALLIC = 0.2
_GAMMA = 2.2
_SEED_LIMIT = 1 << 31


class CalibrationObjective:
    """Renders candidates in the references' matched scenes, and compares them with the photographs.

    Shading and texture have separate residuals. A preview's grain is at other positions than the photograph's, so a
    pixelwise residual would underestimate the texture amplitude.

    Attributes:
        is_aligned: Whether every reference has a camera pose, which the shading residuals require.
        evaluation_count: The number of candidates rendered so far.
    """

    def __init__(self, references: Sequence[Reference], seed: int) -> None:
        self.recipe = references[0].recipe
        self.matched_scenes = [
            _add_distractors(
                build_matched_scene(reference), self.recipe, create_rng(seed, index, RandomStream.MATCHED_SCENE)
            )
            for index, reference in enumerate(references)
        ]
        self.is_aligned = all(matched_scene.is_aligned for matched_scene in self.matched_scenes)
        self.evaluation_count = 0
        self._tint = _estimate_tint(self.matched_scenes)
        self._photograph_energies_db = [
            compute_block_energies_db(matched_scene.grey_photograph, matched_scene.defect_free_mask)[0]
            for matched_scene in self.matched_scenes
        ]
        block_count = sum(len(energies_db) for energies_db in self._photograph_energies_db)
        self._block_groups = [np.arange(block_count)]

    def build_finish(self, candidate: Candidate) -> Finish:
        """Return the candidate's finish, with the photographs' tint."""
        colour = self._tint * candidate.values.get("reflectance", _DEFAULT_REFLECTANCE)
        return Finish(
            name=CALIBRATED_FINISH_NAME,
            pattern=candidate.pattern,
            colour=tuple(colour.tolist()),
            metallic=_COATING_METALLIC if candidate.pattern == "coated" else 1.0,
            tile_mm=self.matched_scenes[0].scene.surface_variation.tile_mm * candidate.grain_scale,
            roughness=candidate.values["roughness"],
            relief=candidate.values["relief"],
            mottle=candidate.values["mottle"],
        )

    def render_previews(self, candidate: Candidate) -> list[np.ndarray]:
        """Render each matched scene with `candidate`, at 16 bits to resolve the finite-difference steps."""
        self.evaluation_count += 1
        finish = self.build_finish(candidate)
        rig = replace(create_midpoint_rig(self.recipe, candidate.rig), **candidate.get_table_values("lights"))
        depth_factor, colour_factor = candidate.values["scratch_depth"], candidate.values["scratch_colour"]
        sensor_changes: dict[str, Any] = {"bits": 16, "seed": 1, **candidate.get_table_values("sensor")}
        previews = []
        for matched_scene in self.matched_scenes:
            geometry = copy.copy(matched_scene.geometry)
            geometry.groove_texels = [
                texels.scale_amplitudes(depth_factor, colour_factor) for texels in geometry.groove_texels
            ]
            sensor = replace(matched_scene.scene.sensor, **sensor_changes)
            previews.append(
                render_preview(replace(matched_scene.scene, finish=finish, rig=rig, sensor=sensor), geometry)
            )
        return previews

    def compute_shading_residuals(self, candidate: Candidate) -> np.ndarray:
        """Return the 8-bit intensity differences of block means and of scratch pixels, as one vector."""
        residuals = []
        previews = self.render_previews(candidate.remove_texture())
        for matched_scene, preview in zip(self.matched_scenes, previews, strict=True):
            difference = to_greyscale(preview) - matched_scene.grey_photograph
            block_means, coverage = compute_block_means(
                difference[None], matched_scene.defect_free_mask, _SHADING_BLOCK_PX
            )
            block_differences = block_means[0][coverage > _MIN_BLOCK_COVERAGE]
            scratch_differences = difference[matched_scene.photograph.mask][::_SCRATCH_PIXEL_STRIDE]
            residuals.append(_normalize_residuals(block_differences))
            residuals.append(_SCRATCH_WEIGHT * _normalize_residuals(scratch_differences))
        return np.concatenate(residuals)

    def compute_texture_residuals(self, candidate: Candidate) -> np.ndarray:
        """Return the differences in texture energy in dB, indexed by block group, scale and direction."""
        differences_db = []
        previews = self.render_previews(candidate)
        for matched_scene, preview, expected_db in zip(
            self.matched_scenes, previews, self._photograph_energies_db, strict=True
        ):
            texture_mask = matched_scene.defect_free_mask if self.is_aligned else matched_scene.part_mask
            actual_db, _ = compute_block_energies_db(to_greyscale(preview), texture_mask)
            if not self.is_aligned:  # Without a pose, the blocks of the two images do not correspond.
                actual_db = np.median(actual_db, axis=0)
            differences_db.append(actual_db - expected_db)
        block_differences_db = np.concatenate(differences_db)
        group_means_db = [trim_mean(block_differences_db[group], _TRIM_FRACTION) for group in self._block_groups]
        return _normalize_residuals(np.array(group_means_db))

    def group_blocks_by_gradient(self, candidate: Candidate) -> None:
        """Group the texture blocks by the candidate's relative shading gradient, and exclude saturated blocks.

        Relief is visible only where the gradient is large, and mottle at any gradient, so the groups distinguish them.
        """
        previews = self.render_previews(candidate.remove_texture())
        block_statistics = [
            compute_block_energies_db(to_greyscale(preview), matched_scene.defect_free_mask)[1]
            for matched_scene, preview in zip(self.matched_scenes, previews, strict=True)
        ]
        intensities, gradients = np.concatenate(block_statistics).T
        max_intensity = max(_SATURATION_INTENSITY, np.quantile(intensities, _MIN_RETAINED_BLOCK_FRACTION))
        block_indices = np.flatnonzero(intensities <= max_intensity)
        relative_gradients = gradients / (intensities + 1)
        sorted_indices = block_indices[np.argsort(relative_gradients[block_indices])]
        # Repeating each index leaves no group empty, even with a single block.
        self._block_groups = np.array_split(sorted_indices.repeat(_BLOCK_GROUP_COUNT), _BLOCK_GROUP_COUNT)


def _add_distractors(matched_scene: MatchedScene, recipe: Recipe, rng: np.random.Generator) -> MatchedScene:
    """Add the dust and machining marks of `recipe`, so that those in the photograph do not bias the fitted finish."""
    scene = matched_scene.scene
    dust_count = sum(recipe.blemishes.dust) // 2
    surface_variation = replace(scene.surface_variation, dust=dust_count, seed=int(rng.integers(_SEED_LIMIT)))
    machining_marks = sample_machining_marks(recipe, scene.part, scene.camera, surface_variation.grain_deg, rng)
    return replace(
        matched_scene, scene=replace(scene, surface_variation=surface_variation, machining_marks=machining_marks)
    )


def _estimate_tint(matched_scenes: Sequence[MatchedScene]) -> np.ndarray:
    """Return the mean linear RGB colour of the defect-free surface, scaled to a maximum of 1."""
    mean_colours = [
        np.broadcast_to(matched_scene.photograph.image[matched_scene.defect_free_mask].mean(axis=0), 3)
        for matched_scene in matched_scenes
    ]
    linear_colour = (np.mean(mean_colours, axis=0) + 1) ** _GAMMA
    return linear_colour / linear_colour.max()


def _normalize_residuals(residuals: np.ndarray) -> np.ndarray:
    """Scale residuals so that their sum of squares equals their mean square."""
    return residuals / np.sqrt(max(1, residuals.size))
