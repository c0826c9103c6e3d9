"""The time-limited parameter search of `calibrate`."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple, get_args

import numpy as np
from scipy.optimize import least_squares

from scratchforge.evaluate.calibration.matched_scene import create_midpoint_rig
from scratchforge.evaluate.calibration.objective import CalibrationObjective
from scratchforge.evaluate.calibration.parameters import TEXTURE_PARAMETER_NAMES, Candidate, select_parameters
from scratchforge.textures.materials.patterns import Pattern

_GRAIN_SCALES = (0.5, 1.0, 2.0, 4.0)
_INITIAL_PATTERN: Pattern = "rolled"
_INITIAL_ROUGHNESSES = (0.35, 0.2, 0.6)  # Without a camera pose, only the first roughness is used.
# Fractions of the time budget at which the stages end.
_LIGHTING_END, _PATTERN_END, _SHADING_END, _GRAIN_END, _FINAL_SHADING_END = 0.15, 0.25, 0.4, 0.8, 0.93
# SciPy's finite-difference step is relative to the variable, so positions are shifted from [0, 1] to [1, 2].
_POSITION_OFFSET = 1
_LEAST_SQUARES_STEP, _LEAST_SQUARES_TOLERANCE, _LEAST_SQUARES_MAX_ITERATIONS = 0.012, 0.05, 7


class ScoredCandidate(NamedTuple):
    cost: float  # Sum of squared residuals.
    candidate: Candidate


class _DeadlineExceeded(Exception):
    """Interrupts SciPy's optimiser."""


class CalibrationSearch:
    """Selects a rig, a pattern and a grain scale, and fits the shading and texture parameters alternately."""

    def __init__(self, objective: CalibrationObjective, deadline: float) -> None:
        """Start the time budget, which ends at the `time.monotonic` value `deadline`."""
        self._objective = objective
        self._start_time, self._deadline = time.monotonic(), deadline
        self._parameters = select_parameters(
            objective.recipe, is_aligned=objective.is_aligned, is_cropped=objective.matched_scenes[0].is_cropped
        )

    def find_optimum(self, worker_index: int, worker_count: int) -> ScoredCandidate:
        """Return the lowest-cost candidate and its texture cost. Workers partition the patterns and grain scales."""
        candidate = self._select_lighting()
        pattern_candidates = self._rank_patterns(candidate)
        candidate = self._fit_shading(pattern_candidates[0], _SHADING_END)
        if self._objective.is_aligned:
            self._objective.group_blocks_by_gradient(candidate)
        grains = _order_grains([pattern_candidate.pattern for pattern_candidate in pattern_candidates])
        scored_candidates = []
        for pattern, grain_scale in grains[worker_index::worker_count]:
            scored_candidates.append(
                self._fit_texture(replace(candidate, pattern=pattern, grain_scale=grain_scale), _GRAIN_END)
            )
            if self._has_elapsed(_GRAIN_END):
                break
        candidate = min(scored_candidates, key=lambda scored_candidate: scored_candidate.cost).candidate
        candidate = self._fit_shading(candidate, _FINAL_SHADING_END)
        return self._fit_texture(candidate, budget_fraction=1)

    def _has_elapsed(self, budget_fraction: float) -> bool:
        """Return whether `budget_fraction` of the time budget has elapsed."""
        return time.monotonic() > self._start_time + budget_fraction * (self._deadline - self._start_time)

    def _select_lighting(self) -> Candidate:
        """Return the combination of rig and initial roughness with the smallest shading residuals."""
        candidates = self._list_lighting_candidates()
        if not self._objective.is_aligned:
            return candidates[0]

        def compute_shading_cost(candidate: Candidate) -> float:
            return float(np.square(self._objective.compute_shading_residuals(candidate)).sum())

        return self._sort_by_cost(candidates, compute_shading_cost, _LIGHTING_END)[0]

    def _list_lighting_candidates(self) -> list[Candidate]:
        initial_values = {
            name: parameter.compute_value(parameter.compute_initial_position(parameter.initial_value))
            for name, parameter in self._parameters.items()
        }
        initial_candidate = Candidate(_INITIAL_PATTERN, grain_scale=1.0, rig="", values=initial_values)
        lighting_keys = initial_candidate.get_table_values("lights")
        recipe = self._objective.recipe
        candidates = []
        for rig_name, roughness in product(recipe.lights.rigs, _INITIAL_ROUGHNESSES):
            rig = create_midpoint_rig(recipe, rig_name)
            parameter_values = {f"lights.{key}": getattr(rig, key) for key in lighting_keys} | {"roughness": roughness}
            candidates.append(replace(initial_candidate, rig=rig_name).replace_values(parameter_values))
        return candidates

    def _rank_patterns(self, initial_candidate: Candidate) -> list[Candidate]:
        """Return a candidate for each pattern, sorted by spectral shape, because the amplitude is not yet fitted."""

        def compute_spectral_shape_cost(candidate: Candidate) -> float:
            residuals_by_scale = self._objective.compute_texture_residuals(candidate).mean(axis=0)
            return float(residuals_by_scale[1:].var())  # Sensor noise dominates the finest scale.

        candidates = [replace(initial_candidate, pattern=pattern) for pattern in get_args(Pattern)]
        return self._sort_by_cost(candidates, compute_spectral_shape_cost, _PATTERN_END)

    def _sort_by_cost(
        self, candidates: list[Candidate], compute_cost: Callable[[Candidate], float], budget_fraction: float
    ) -> list[Candidate]:
        """Sort `candidates` stably by cost. After `budget_fraction` has elapsed, the remaining costs are infinite."""
        costs = [np.inf if self._has_elapsed(budget_fraction) else compute_cost(candidate) for candidate in candidates]
        return [candidates[index] for index in np.argsort(costs, kind="stable")]

    def _fit_shading(self, candidate: Candidate, budget_fraction: float) -> Candidate:
        if not self._objective.is_aligned:
            return candidate
        parameter_names = [name for name in self._parameters if name not in TEXTURE_PARAMETER_NAMES]
        scored_candidate = self._fit_parameters(
            candidate, parameter_names, self._objective.compute_shading_residuals, budget_fraction
        )
        return scored_candidate.candidate

    def _fit_texture(self, candidate: Candidate, budget_fraction: float) -> ScoredCandidate:
        parameter_names = [name for name in self._parameters if name in TEXTURE_PARAMETER_NAMES]
        return self._fit_parameters(
            candidate, parameter_names, self._objective.compute_texture_residuals, budget_fraction
        )

    def _fit_parameters(
        self,
        initial_candidate: Candidate,
        parameter_names: list[str],
        compute_residuals: Callable[[Candidate], np.ndarray],
        budget_fraction: float,
    ) -> ScoredCandidate:
        """Fit `parameter_names` by least squares, and return the evaluated candidate with the lowest cost.

        At least one candidate is evaluated, even if `budget_fraction` has already elapsed.
        """
        scored_candidates: list[ScoredCandidate] = []

        def evaluate_positions(positions: np.ndarray) -> np.ndarray:
            if scored_candidates and self._has_elapsed(budget_fraction):
                raise _DeadlineExceeded
            parameter_values = {
                name: self._parameters[name].compute_value(position - _POSITION_OFFSET)
                for name, position in zip(parameter_names, positions, strict=True)
            }
            candidate = initial_candidate.replace_values(parameter_values)
            residuals = compute_residuals(candidate).ravel()
            scored_candidates.append(ScoredCandidate(float(residuals @ residuals), candidate))
            return residuals

        initial_positions = [
            _POSITION_OFFSET + self._parameters[name].compute_initial_position(initial_candidate.values[name])
            for name in parameter_names
        ]
        with suppress(_DeadlineExceeded):
            least_squares(
                evaluate_positions,
                initial_positions,
                bounds=(_POSITION_OFFSET, _POSITION_OFFSET + 1),
                diff_step=_LEAST_SQUARES_STEP,
                ftol=_LEAST_SQUARES_TOLERANCE,
                max_nfev=_LEAST_SQUARES_MAX_ITERATIONS,
            )
        return min(scored_candidates, key=lambda scored_candidate: scored_candidate.cost)


def _order_grains(ranked_patterns: Sequence[Pattern]) -> list[tuple[Pattern, float]]:
    """Return all pairs of pattern and grain scale, ordered by the pattern's rank plus the scale's octaves from 1."""

    def compute_priority(grain: tuple[Pattern, float]) -> float:
        pattern, grain_scale = grain
        return ranked_patterns.index(pattern) + abs(np.log2(grain_scale))

    return sorted(product(ranked_patterns, _GRAIN_SCALES), key=compute_priority)
