"""The cached stages of `auto`, each limited to its fraction of the time budget."""

import time
from dataclasses import dataclass
from pathlib import Path

from scratchforge import synth
from scratchforge.data import Dataset
from scratchforge.evaluate import Scores, calibrate, evaluate
from scratchforge.evaluate.calibration.scratch_matching import match_scratch_ranges
from scratchforge.render import render
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import write_bytes
from scratchforge.scenes import Recipe
from scratchforge.segment import train
from scratchforge.segment.initialization import IMAGENET
from scratchforge.segment.segmenter import CONFIG_FILENAME, WEIGHTS_FILENAME
from scratchforge.textures import ScratchStatistics
from scratchforge.workflows.automatic import policy
from scratchforge.workflows.automatic.config import AutoSettings
from scratchforge.workflows.automatic.policy import RenderKind, SynthesisMethodName, TrainingMix
from scratchforge.workflows.common_stages import fit_scratch_statistics
from scratchforge.workflows.stage_cache import Stage, StageCache, TrainingSummary

MODEL_DIRECTORY = "model"
_RECIPE_FILENAME = "recipe.toml"
_CALIBRATION_IMAGE_FILENAME = "recipe.jpg"


@dataclass(frozen=True)
class Backgrounds:
    """Images into which scratches are synthesised: the user's clean photographs, or a copy of labelled ones."""

    directory: Path
    content_hash: str
    is_clean: bool

    @classmethod
    def from_subset(cls, subset: Dataset) -> "Backgrounds":
        """Return the backgrounds of `subset`, a result of `copy_subset` whose directory name is a content hash."""
        return cls(subset.directory, subset.directory.name, is_clean=False)


@dataclass(frozen=True)
class SyntheticDataset:
    """A generated dataset, with its name in the report and its sampling weight in training."""

    directory: Path
    label: str
    weight: int = 1


@dataclass(frozen=True)
class Trial:
    """A short training run, and its scores on the validation split."""

    model_directory: Path
    steps: int
    scores: Scores


class AutoStages:
    """Runs the stages of one `auto` run, and collects the datasets that they generate.

    The `photos` parameter of each method is a dataset that `copy_subset` returned.

    Attributes:
        synthetic_datasets: The datasets generated so far. Each training stage uses all of them.
        calibration_image: The photographs beside their matched renders, or None if nothing was rendered.
    """

    def __init__(
        self, cache: StageCache, settings: AutoSettings, *, bit_depth: int | None, device: str, start_time: float
    ) -> None:
        self.cache = cache
        self.settings = settings
        self.bit_depth = bit_depth
        self.device = device
        self.synthetic_datasets: list[SyntheticDataset] = []
        self.calibration_image: Path | None = None
        self._start_time = start_time

    @property
    def elapsed_s(self) -> float:
        """The seconds used so far, including the stages that earlier runs finished."""
        return time.monotonic() - self._start_time + self.cache.previous_runs_s

    def render_datasets(self, photos: Dataset, start_recipe: Recipe, *, part_is_known: bool) -> None:
        """Calibrate `start_recipe` to `photos`, and render a dataset of each applicable `RenderKind`."""
        calibration_directory = self._calibrate_recipe(photos, start_recipe)
        calibrated_recipe = Recipe.load(calibration_directory / _RECIPE_FILENAME)
        statistics = fit_scratch_statistics(self.cache, photos)
        recipes: dict[RenderKind, Recipe] = {
            "renders": calibrated_recipe,
            "broad renders": _build_broad_recipe(start_recipe, calibrated_recipe, statistics),
        }
        if part_is_known or statistics.is_thin:
            recipes["whole renders"] = _build_unfragmented_scratch_recipe(start_recipe, calibrated_recipe, statistics)
        for kind, recipe in recipes.items():
            self._render_dataset(kind, recipe, calibration_directory)

    def train_diffusion_model(self, backgrounds: Backgrounds) -> Path:
        """Train a diffusion model of the defect-free surface in `backgrounds`, and return its directory."""
        minutes = policy.DIFFUSION_BUDGET_FRACTION * self.settings.minutes
        seed = self.settings.seed

        def train_model(directory: Path) -> TrainingSummary:
            result = synth.train(
                backgrounds.directory,
                out=directory,
                minutes=minutes,
                seed=seed,
                bit_depth=self.bit_depth,
                device=self.device,
            )
            return TrainingSummary(result.steps, result.seconds)

        stage_output = self.cache.run_stage(
            Stage.TRAIN_DIFFUSION,
            [backgrounds.content_hash, minutes, seed],
            train_model,
            result_type=TrainingSummary,
            label="Training the diffusion model",
            format_1_key="",
        )
        return stage_output.directory

    def synthesize_dataset(
        self, method: SynthesisMethodName, *, model: Path, backgrounds: Backgrounds, photos: Dataset, side_px: int
    ) -> None:
        """Generate square samples of `side_px` by adding scratches derived from `photos` to `backgrounds`."""
        minutes = policy.SYNTHESIS_BUDGET_FRACTIONS[method] * self.settings.minutes
        seed = self._get_next_dataset_seed()
        is_transplant = method == "transplant"
        statistics = None if is_transplant else fit_scratch_statistics(self.cache, photos)
        if backgrounds.is_clean:
            background_kind = "clean"
            augmentation_probability = policy.CLEAN_BACKGROUND_AUGMENTATION_PROBABILITY
        else:
            background_kind = "labelled"
            augmentation_probability = policy.LABELLED_BACKGROUND_AUGMENTATION_PROBABILITY

        def generate_samples(directory: Path) -> int:
            result = synth.generate(
                model if method == "mean-shift" else None,
                out=directory,
                method=method,
                backgrounds=backgrounds.directory,
                donors=photos.directory if is_transplant else None,
                scratches=statistics,
                size=side_px,
                clean_share=policy.CLEAN_SAMPLE_PROBABILITY,
                varied_share=augmentation_probability,
                count=policy.MAX_SAMPLES_PER_DATASET,
                minutes=minutes,
                seed=seed,
                bit_depth=self.bit_depth,
                device=self.device,
            )
            return result.count

        photo_count = len(photos.items)
        label = f"{method}: scratches of {photo_count} photographs on {background_kind} backgrounds"
        stage_output = self.cache.run_stage(
            Stage.SYNTHESIZE,
            [method, model.name, backgrounds.content_hash, photos.directory.name, side_px, minutes, seed],
            generate_samples,
            result_type=int,
            label=f"Generating {label}",
            format_1_key=f"{method}, from {photo_count} photographs into {background_kind} ones",
        )
        self.synthetic_datasets.append(SyntheticDataset(stage_output.directory, label))

    def run_trial(self, mix: TrainingMix, *, photos: Dataset, validation_photos: Dataset) -> Trial:
        """Train on `mix` for the trial budget, and evaluate the model on `validation_photos`."""
        minutes = policy.TRIAL_BUDGET_FRACTION * self.settings.minutes
        training_output = self.cache.run_stage(
            Stage.TRAIN_TRIAL,
            self._list_training_inputs(mix, photos, minutes),
            lambda directory: self._train_segmenter(mix, photos, directory, minutes),
            result_type=TrainingSummary,
            label=f"Training the {mix} trial",
            format_1_key=mix,
        )
        evaluation_output = self.cache.run_stage(
            Stage.EVALUATE,
            [training_output.directory.name, validation_photos.directory.name],
            lambda _: evaluate(training_output.directory, validation_photos, device=self.device),
            result_type=Scores,
            output_paths=[],
            label=f"Evaluating the {mix} trial",
            format_1_key=mix,
        )
        return Trial(training_output.directory, training_output.result.steps, evaluation_output.result)

    def train_final_model(self, mix: TrainingMix, *, photos: Dataset, trial: Trial | None) -> Path:
        """Train on `mix` for the remaining budget, and return the model's directory.

        A model that was deleted after an earlier run is trained again.

        Raises:
            InputError: The model's directory has a config but no weights after training has finished.
        """
        minutes = self._allocate_final_minutes(photos)
        model_directory = self.cache.output_directory / MODEL_DIRECTORY
        weights_path = model_directory / WEIGHTS_FILENAME
        trial_model = trial.model_directory if trial else None
        self.cache.run_stage(
            Stage.TRAIN_SEGMENTER,
            self._list_training_inputs(mix, photos, minutes),
            lambda _: self._train_segmenter(mix, photos, model_directory, minutes, trial_model),
            result_type=TrainingSummary,
            label="Training the final model",
            output_paths=[model_directory / CONFIG_FILENAME],
            format_1_key="",
        )
        if not weights_path.is_file():
            raise InputError(f"{weights_path}: no such file; delete {model_directory} to train the model again")
        return model_directory

    def _calibrate_recipe(self, photos: Dataset, start_recipe: Recipe) -> Path:
        """Calibrate `start_recipe`, copy the results to the output directory, and return the stage's directory."""
        minutes = policy.CALIBRATION_BUDGET_FRACTION * self.settings.minutes
        seed = self.settings.seed

        def run_calibration(directory: Path) -> None:
            calibrate(photos, recipe=start_recipe, out=directory / _RECIPE_FILENAME, minutes=minutes, seed=seed)

        stage_output = self.cache.run_stage(
            Stage.CALIBRATE,
            [photos.directory.name, start_recipe, minutes, seed],
            run_calibration,
            result_type=type(None),
            label="Calibrating the recipe",
            format_1_key="recipe",
        )
        for filename in (_RECIPE_FILENAME, _CALIBRATION_IMAGE_FILENAME):
            editable_path = self.cache.output_directory / filename
            if not editable_path.exists():  # An existing copy may have been edited.
                write_bytes(editable_path, (stage_output.directory / filename).read_bytes())
        self.calibration_image = stage_output.directory / _CALIBRATION_IMAGE_FILENAME
        return stage_output.directory

    def _render_dataset(self, kind: RenderKind, recipe: Recipe, calibration_directory: Path) -> None:
        minutes = policy.RENDER_BUDGET_FRACTIONS[kind] * self.settings.minutes
        windowed_recipe = recipe.replace(
            view={"window_px": recipe.view.window_px or policy.RENDER_WINDOW_PX},
            count=policy.MAX_SAMPLES_PER_DATASET,
            seed=self._get_next_dataset_seed(),
        )
        stage_output = self.cache.run_stage(
            Stage.RENDER_WITHIN_BUDGET,
            [kind, calibration_directory.name, minutes, windowed_recipe.seed],
            lambda directory: render(windowed_recipe, out=directory, minutes=minutes, device=self.device).count,
            result_type=int,
            label=f"Generating {kind}",
            format_1_key=kind,
        )
        self.synthetic_datasets.append(
            SyntheticDataset(stage_output.directory, kind, policy.RENDER_WEIGHTS.get(kind, 1))
        )

    def _get_next_dataset_seed(self) -> int:
        return policy.DATASET_SEED_STRIDE * self.settings.seed + len(self.synthetic_datasets)

    def _allocate_final_minutes(self, photos: Dataset) -> float:
        """Return the budget of the final training. It is cached, so that a resumed training keeps its schedule."""
        timings = self.cache.timings.values()
        evaluation_s = sum(timing.seconds for timing in timings if timing.stage is Stage.EVALUATE)
        budget_minutes = self.settings.minutes
        minutes = policy.compute_final_training_minutes(
            budget_minutes, elapsed_s=self.elapsed_s, evaluation_s=evaluation_s
        )
        stage_output = self.cache.run_stage(
            Stage.ALLOCATE_BUDGET,
            [photos.directory.name, budget_minutes],
            lambda _: minutes,
            result_type=float,
            output_paths=[],
            label="Allocating the remaining budget",
            format_1_key="",
        )
        return stage_output.result

    def _list_training_inputs(self, mix: TrainingMix, photos: Dataset, minutes: float) -> list[object]:
        dataset_names = [dataset.directory.name for dataset in self.synthetic_datasets]
        return [mix, photos.directory.name, dataset_names, minutes, self.settings.seed]

    def _train_segmenter(
        self, mix: TrainingMix, photos: Dataset, output_directory: Path, minutes: float, trial_model: Path | None = None
    ) -> TrainingSummary:
        settings = policy.choose_training_settings(
            minutes,
            mix=mix,
            thin_scratches=fit_scratch_statistics(self.cache, photos).is_thin,
            has_renders=self.calibration_image is not None,
            seed=self.settings.seed,
        )
        # `train` samples a dataset in proportion to the number of times that it is listed.
        weighted_datasets = [dataset.directory for dataset in self.synthetic_datasets for _ in range(dataset.weight)]
        # Ensemble members need independent initial weights, so only a single network continues from its trial.
        init = trial_model if trial_model and settings.members == 1 else IMAGENET
        result = train(
            [] if mix == "real only" else weighted_datasets,
            real=[] if mix == "synthetic only" else [photos],
            out=output_directory,
            init=init,
            device=self.device,
            **settings.to_dict(exclude_unset=True),
        )
        return TrainingSummary(result.steps, result.seconds)


def _build_broad_recipe(start_recipe: Recipe, calibrated_recipe: Recipe, statistics: ScratchStatistics) -> Recipe:
    """Return a recipe with the finishes, lights and scratch ranges of `start_recipe`, to cover unseen specimens.

    Only the frame size, the channel count, the scratch polarity and the label margin come from the photographs.
    """
    return start_recipe.replace(
        size=calibrated_recipe.size,
        sensor={"mono": calibrated_recipe.sensor.mono},
        scratches={
            "bright_share": statistics.measured_bright_fraction,
            "edge_level": calibrated_recipe.scratches.edge_level,
        },
    )


def _build_unfragmented_scratch_recipe(
    start_recipe: Recipe, calibrated_recipe: Recipe, statistics: ScratchStatistics
) -> Recipe:
    """Return `start_recipe` with unfragmented scratches from `statistics` and the finishes of `calibrated_recipe`.

    It has draft quality, because learning a part's edges and a thin scratch's boundary takes many samples.
    """
    recipe = start_recipe.replace(
        size=calibrated_recipe.size,
        sensor={"mono": calibrated_recipe.sensor.mono},
        finishes=[finish.to_dict() for finish in calibrated_recipe.finishes],
        quality="draft",
    )
    return match_scratch_ranges(recipe, statistics)
