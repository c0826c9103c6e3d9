"""The photographs and generated datasets of a study. Arms with the same inputs share one copy."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from scratchforge import synth
from scratchforge.data import Dataset, open_dataset
from scratchforge.data.dataset import open_backgrounds
from scratchforge.data.leaks import require_disjoint
from scratchforge.evaluate import calibrate
from scratchforge.evaluate.grading import CONTACT_SHEET_FILENAME, Grades, grade_recipe
from scratchforge.render import render
from scratchforge.runtime.config import merge_dicts
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.hashing import hash_files
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.scenes import Recipe
from scratchforge.workflows.cache_keys import hash_photos
from scratchforge.workflows.camera_bit_depth import apply_bit_depth, choose_camera_bit_depth
from scratchforge.workflows.common_stages import copy_subset, fit_scratch_statistics
from scratchforge.workflows.stage_cache import Stage, StageCache, TrainingSummary
from scratchforge.workflows.studies.config import Arm, DatasetConfig, SettingsOverrides, StudyConfig

_DEFAULT_SURFACE_COUNT = 40
_DEFAULT_TEST_COUNT = 60
_SUBSET_SEED = 0
# A generated test set must not depend on the training photographs.
_TEST_SET_ARM = Arm(name="test", photographs=0)
_RECIPE_FILENAME = "recipe.toml"


@dataclass(frozen=True)
class Grading:
    """The grades of a rendered dataset's finishes, and their contact sheet."""

    dataset_name: str
    grades: Grades
    contact_sheet: Path


class StudyDatasets:
    """Generates a study's datasets on demand, through a stage cache.

    Attributes:
        bit_depth: The bit depth of all the study's photographs, or None if they have 8 bits.
        photos: All labelled training photographs, or None if the study has none.
        backgrounds: The images in each of `config.background_directories`.
        gradings: The completed gradings, keyed by stage directory.
        grading_directory_by_arm: For the name of each arm with a `tier`, its key in `gradings`.
    """

    def __init__(self, config: StudyConfig, cache: StageCache, execution: ExecutionConfig) -> None:
        self.config = config
        self.cache = cache
        self.execution = execution

        photos = open_dataset(config.photos, config.classes, bit_depth=config.bit_depth) if config.photos else None
        backgrounds = {
            path: open_backgrounds(path, bit_depth=config.bit_depth) for path in config.background_directories
        }
        self._test_photos = None
        if config.test not in config.datasets:
            self._test_photos = open_dataset(config.test, config.classes, bit_depth=config.bit_depth)
        input_datasets = [dataset for dataset in (photos, self._test_photos, *backgrounds.values()) if dataset]
        self.bit_depth = choose_camera_bit_depth(input_datasets, config.bit_depth)
        self.photos = apply_bit_depth(photos, self.bit_depth) if photos else None
        self.backgrounds = {path: apply_bit_depth(dataset, self.bit_depth) for path, dataset in backgrounds.items()}

        self.gradings: dict[Path, Grading] = {}
        self.grading_directory_by_arm: dict[str, Path] = {}
        self._leak_checked_directories: set[Path] = set()

    @cached_property
    def test_set(self) -> Dataset:
        """The labelled test images. If `test` names a dataset, it is generated without using any photograph."""
        if self._test_photos is not None:
            return apply_bit_depth(self._test_photos, self.bit_depth)
        name = self.config.test
        sample_count = self.config.datasets[name].count or _DEFAULT_TEST_COUNT
        return open_dataset(self._generate_dataset(name, _TEST_SET_ARM, sample_count))

    def copy_photos(self, arm: Arm) -> Dataset | None:
        """Copy the photographs that are available to `arm`. Random subsets of different sizes are nested.

        Returns:
            The copied dataset, or None if the arm has no photographs.

        Raises:
            InputError: `arm.photographs` exceeds the number of photographs.
        """
        if self.photos is None or arm.photographs == 0:
            return None
        items = self.photos.items
        if arm.photographs and arm.photographs > len(items):
            raise InputError(
                f"{self.photos.directory}: has {len(items)} photographs, "
                f"but arm {arm.name!r} sets photographs={arm.photographs}"
            )
        permutation = np.random.default_rng(_SUBSET_SEED).permutation(len(items))
        selected_items = [items[index] for index in sorted(permutation[: arm.photographs])]
        return copy_subset(self.cache, self.photos, selected_items, self.bit_depth)

    def generate_arm_datasets(self, arm: Arm) -> dict[str, Dataset]:
        """Return the synthetic datasets of `arm` by name, truncated so that they divide its sample count equally.

        Raises:
            InputError: A sample contains a test image, or renders the same scene as a test image.
        """
        total_count = self._get_total_count(arm)
        datasets = {}
        for index, name in enumerate(arm.data):
            # Adding `index` distributes the remainder of the division over the last datasets.
            sample_count = max(1, (total_count + index) // len(arm.data))
            dataset = open_dataset(self._generate_dataset(name, arm, self._get_max_count(name)))
            self._require_no_leak(dataset)
            datasets[name] = replace(dataset, items=dataset.items[:sample_count])
        return datasets

    def _require_no_leak(self, dataset: Dataset) -> None:
        if dataset.directory not in self._leak_checked_directories:
            require_disjoint(self.test_set.items, dataset.items, [dataset])
            self._leak_checked_directories.add(dataset.directory)

    def _get_total_count(self, arm: Arm) -> int:
        return arm.count or self.config.count

    def _get_max_count(self, name: str) -> int:
        """Return the maximum number of samples that any arm uses from the dataset `name`."""
        arms = [arm for arm in self.config.arms if name in arm.data]
        return max(math.ceil(self._get_total_count(arm) / len(arm.data)) for arm in arms)

    def _generate_dataset(self, name: str, arm: Arm, sample_count: int) -> Path:
        dataset_config = self.config.datasets[name]
        photos = self.copy_photos(arm)
        options = merge_dicts({"size": self.config.size}, dataset_config.render or dataset_config.synth or {})
        options["count"] = sample_count
        if dataset_config.fit and photos:
            statistics = fit_scratch_statistics(self.cache, photos)
            options = merge_dicts({"scratches": statistics.to_dict(exclude_unset=True)}, options)
        if dataset_config.render is not None:
            return self._render_dataset(name, arm, Recipe.parse(options), photos)
        return self._synthesize_dataset(name, arm, options, photos)

    def _synthesize_dataset(self, name: str, arm: Arm, options: SettingsOverrides, photos: Dataset | None) -> Path:
        dataset_config = self.config.datasets[name]
        surface_directory, surface_hash = self._prepare_surface(dataset_config, arm, photos)
        diffusion_inputs = [surface_hash, self.config.diffusion]
        # This name identifies the surface in the cache key, even if the method needs no model.
        model_directory = self.cache.get_directory(Stage.TRAIN_DIFFUSION, diffusion_inputs)
        if dataset_config.needs_diffusion_model:
            self._train_diffusion_model(surface_directory, diffusion_inputs)
        generate_options: SettingsOverrides = {"bit_depth": self.bit_depth, **options}
        if dataset_config.on_surface:
            generate_options["backgrounds"] = surface_directory

        def generate_samples(directory: Path) -> int:
            result = synth.generate(
                model_directory if dataset_config.needs_diffusion_model else None,
                out=directory,
                device=self.execution.device,
                cluster=self.execution.cluster,
                **generate_options,
            )
            return result.count

        content_hashes = {
            key: hash_photos(self.backgrounds[path].items, self.bit_depth)
            for key, path in dataset_config.synth_directories.items()
        }
        inputs = [model_directory.name, options | content_hashes, dataset_config.on_surface]
        label = f"Generating {name}"
        return self.cache.run_stage(Stage.SYNTHESIZE, inputs, generate_samples, result_type=int, label=label).directory

    def _prepare_surface(self, dataset_config: DatasetConfig, arm: Arm, photos: Dataset | None) -> tuple[Path, str]:
        """Return the directory of a dataset's surface images and their content hash, rendering them if necessary."""
        surface_name = self.config.get_surface_name(dataset_config)
        if surface_name in self.config.datasets:
            sample_count = self.config.datasets[surface_name].count or _DEFAULT_SURFACE_COUNT
            rendered_directory = self._generate_dataset(surface_name, arm, sample_count)
            if arm is not _TEST_SET_ARM:
                self._require_no_leak(open_dataset(rendered_directory))
            return rendered_directory, rendered_directory.name
        if surface_name == "photos":
            if photos is None:
                raise InputError(f"surface: 'photos' is unavailable to arm {arm.name!r}, which has no photographs")
            return photos.directory, hash_photos(photos.items, self.bit_depth)
        directory = self.config.clean if surface_name == "clean" else dataset_config.synth_directories[surface_name]
        assert directory is not None  # StudyConfig validates that the surface is set.
        return directory, hash_photos(self.backgrounds[directory].items, self.bit_depth)

    def _train_diffusion_model(self, surface_directory: Path, inputs: object) -> None:
        def train_model(directory: Path) -> TrainingSummary:
            options: SettingsOverrides = {"bit_depth": self.bit_depth, **self.config.diffusion.to_dict()}
            result = synth.train(surface_directory, out=directory, device=self.execution.device, **options)
            return TrainingSummary(result.steps, result.seconds)

        label = "Training the diffusion model"
        self.cache.run_stage(Stage.TRAIN_DIFFUSION, inputs, train_model, result_type=TrainingSummary, label=label)

    def _render_dataset(self, name: str, arm: Arm, recipe: Recipe, photos: Dataset | None) -> Path:
        label = f"Rendering {name}"
        calibration_minutes = self.config.datasets[name].calibrate_minutes
        if calibration_minutes and photos:
            recipe = self._calibrate_recipe(name, recipe, photos, calibration_minutes)
        if arm.tier and photos:
            recipe = self._select_tier_finishes(name, arm, recipe, photos)
            label += f", {arm.tier} tier"

        def render_samples(directory: Path) -> int:
            return render(recipe, out=directory, device=self.execution.device, cluster=self.execution.cluster).count

        inputs = _list_recipe_inputs(recipe)
        return self.cache.run_stage(Stage.RENDER, inputs, render_samples, result_type=int, label=label).directory

    def _calibrate_recipe(self, name: str, recipe: Recipe, photos: Dataset, minutes: float) -> Recipe:
        def run_calibration(directory: Path) -> int:
            return calibrate(photos, recipe=recipe, minutes=minutes, out=directory / _RECIPE_FILENAME).evaluations

        inputs = [_list_recipe_inputs(recipe), photos.directory.name, minutes]
        label = f"Calibrating {name}"
        stage_output = self.cache.run_stage(Stage.CALIBRATE, inputs, run_calibration, result_type=int, label=label)
        return Recipe.load(stage_output.directory / _RECIPE_FILENAME)

    def _select_tier_finishes(self, name: str, arm: Arm, recipe: Recipe, photos: Dataset) -> Recipe:
        """Grade the finishes of `recipe` against `photos`, and keep those in `arm.tier`.

        The seed is unchanged, so all tiers have the same views and scratches.
        """
        stage_output = self.cache.run_stage(
            Stage.GRADE,
            [_list_recipe_inputs(recipe), photos.directory.name],
            lambda directory: grade_recipe(recipe, photos, directory / CONTACT_SHEET_FILENAME),
            result_type=Grades,
            label=f"Grading {name}",
        )
        self.gradings[stage_output.directory] = Grading(
            name, stage_output.result, stage_output.directory / CONTACT_SHEET_FILENAME
        )
        self.grading_directory_by_arm[arm.name] = stage_output.directory
        finish_names = {grade["finish"] for grade in stage_output.result.finishes if grade["tier"] == arm.tier}
        finishes = [finish for finish in recipe.all_finishes if finish.name in finish_names]
        return Recipe.parse(recipe.to_dict() | {"sweep": None, "finishes": finishes})


def _list_recipe_inputs(recipe: Recipe) -> list[object]:
    """Return the cache inputs of a recipe: its values, and the content hash of the files that it refers to."""
    return [recipe, hash_files(*recipe.files)]
