"""The schema of a study file: the datasets to generate and the arms to compare."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from scratchforge.runtime.config import (
    Count,
    ExistingPath,
    Positive,
    Seed,
    Settings,
    Size,
    merge_dicts,
    resolve_existing_path,
)
from scratchforge.runtime.files import read_document
from scratchforge.scenes import Recipe
from scratchforge.segment import TrainSettings
from scratchforge.segment.initialization import IMAGENET
from scratchforge.segment.segmenter import BASE_MODEL_NAME
from scratchforge.synth import DiffusionSettings, GenerateSettings, needs_diffusion_model
from scratchforge.textures import ScratchStatistics

REAL_ONLY_ARM_NAME = "real only"
# The keys of `synth` that name directories of images.
SYNTH_DIRECTORY_KEYS = ("backgrounds", "donors")
# The keys of a recipe whose values can contain paths.
_RECIPE_PATH_KEYS = ("part", "finishes", "lights")

# A subset of the fields of a `Settings` class, which is merged with other fields before parsing.
type SettingsOverrides = dict[str, Any]


def _resolve_initial_model_path(options: SettingsOverrides, info: ValidationInfo) -> SettingsOverrides:
    """Make `init` an absolute path, unless it is unset or one of the names that `train` accepts."""
    if options.get("init", IMAGENET) in (IMAGENET, BASE_MODEL_NAME):
        return options
    return options | {"init": str(resolve_existing_path(options["init"], info))}


# Keys of `TrainSettings`, `preset` and `init`.
TrainOptions = Annotated[SettingsOverrides, AfterValidator(_resolve_initial_model_path)]


class DatasetConfig(Settings):
    """A synthetic dataset, which has either `render` or `synth`.

    Attributes:
        render: Keys of a recipe. A study file may give the path of a recipe file instead.
        synth: Options of `synth.generate`.
        fit: Whether to fit the scratch distribution to the arm's photographs, if it has any.
        calibrate_minutes: The budget for calibrating the recipe to the arm's photographs. None skips calibration.
        surface: The diffusion model's training images: "clean", "photos", or the name of a rendered dataset.
        on_surface: Whether the `surface` images are the backgrounds.
        count: The sample count when the dataset serves as a surface or as the test set.
    """

    render: SettingsOverrides | None = None
    synth: SettingsOverrides | None = None
    fit: bool = True
    calibrate_minutes: Positive | None = None
    surface: str | None = None
    on_surface: bool = False
    count: Count | None = None

    @property
    def synth_directories(self) -> dict[str, Path]:
        """The image directories that `synth` names, by key."""
        options = self.synth or {}
        return {key: Path(options[key]) for key in SYNTH_DIRECTORY_KEYS if key in options}

    @property
    def needs_diffusion_model(self) -> bool:
        if self.synth is None:
            return False
        method = self.synth.get("method", GenerateSettings().method)
        return needs_diffusion_model(method, has_backgrounds=self.on_surface or "backgrounds" in self.synth)

    @field_validator("render", mode="before")
    @classmethod
    def _resolve_recipe(cls, recipe_input: object, info: ValidationInfo) -> object:
        """Validate the recipe and make its paths absolute, without adding the keys that it omits."""
        base_directory = info.context or Path()
        if isinstance(recipe_input, str):
            recipe_path = resolve_existing_path(recipe_input, info)
            recipe_input = read_document(recipe_path)
            base_directory = recipe_path.parent
        if not isinstance(recipe_input, dict):
            return recipe_input
        resolved_recipe = Recipe.model_validate(recipe_input, context=base_directory).to_dict()
        path_keys = [key for key in _RECIPE_PATH_KEYS if key in recipe_input]
        if isinstance(recipe_input.get("scratches"), str):
            path_keys.append("scratches")
        return recipe_input | {key: resolved_recipe[key] for key in path_keys}

    @field_validator("synth")
    @classmethod
    def _resolve_synth_paths(cls, options: SettingsOverrides | None, info: ValidationInfo) -> SettingsOverrides | None:
        """Make the image directories absolute, and replace the path of a statistics file with its content."""
        if options is None:
            return None
        resolved_options = dict(options)
        for key in options.keys() & SYNTH_DIRECTORY_KEYS:
            resolved_options[key] = str(resolve_existing_path(options[key], info))
        if isinstance(options.get("scratches"), str | Path):
            statistics_path = resolve_existing_path(options["scratches"], info)
            resolved_options["scratches"] = ScratchStatistics.load(statistics_path).to_dict()
        return resolved_options

    @model_validator(mode="after")
    def _validate_generator(self) -> Self:
        if (self.render is None) == (self.synth is None):
            raise ValueError("expected exactly one of the keys render and synth")
        if self.synth is None:
            return self
        if self.on_surface and "backgrounds" in self.synth:
            raise ValueError("on_surface and synth.backgrounds are mutually exclusive")
        # The surface's directory is not known yet, so any existing directory substitutes for it.
        surface_options = {"backgrounds": Path()} if self.on_surface else {}
        GenerateSettings.parse(self.synth | surface_options)
        return self


class Arm(Settings):
    """One training condition of a study.

    Attributes:
        name: The arm's name in the report.
        data: The names of its synthetic datasets.
        tier: If set, only the finishes that are graded into this tier are rendered.
        photographs: The number of labelled photographs available to all of its stages. None means all.
        real: Whether the segmenter trains on those photographs. None means only if `data` is empty.
        count: The sample count, which overrides the study's `count`.
        train: Training options that override the same keys of the study's `train`.
    """

    name: Annotated[str, Field(min_length=1, max_length=100)]
    data: tuple[str, ...] = ()
    tier: Literal["high", "medium", "low"] | None = None
    photographs: Annotated[int, Field(ge=0)] | None = None
    real: bool | None = None
    count: Count | None = None
    train: TrainOptions = Field(default_factory=dict)

    @property
    def trains_on_photographs(self) -> bool:
        if self.photographs == 0:
            return False
        return not self.data if self.real is None else self.real


class StudyConfig(Settings):
    """The content of a study file. The docstring of `study` describes each key."""

    title: str = "Study"
    test: str
    photos: ExistingPath | None = None
    clean: ExistingPath | None = None
    classes: tuple[str, ...] = ()
    bit_depth: int | None = None
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0, 1, 2)
    count: Count = 300
    size: Size = (256, 256)
    train: TrainOptions = Field(default_factory=dict)
    diffusion: DiffusionSettings = DiffusionSettings(steps=1000)
    datasets: dict[str, DatasetConfig] = Field(default_factory=dict)
    arms: Annotated[tuple[Arm, ...], Field(min_length=1)]

    @property
    def all_arms(self) -> tuple[Arm, ...]:
        """`arms`, preceded by a real-only baseline if there are photographs and every arm has synthetic data."""
        if self.photos and all(arm.data for arm in self.arms):
            return (Arm(name=REAL_ONLY_ARM_NAME), *self.arms)
        return self.arms

    @property
    def background_directories(self) -> list[Path]:
        """The distinct directories that `clean`, `synth.backgrounds` and `synth.donors` name."""
        directories = [self.clean] if self.clean else []
        for dataset in self.datasets.values():
            directories += dataset.synth_directories.values()
        return list(dict.fromkeys(directories))

    def get_surface_name(self, dataset: DatasetConfig) -> str:
        """Return the `surface` of `dataset`, or else the first of "backgrounds", "clean" and "photos" that is set."""
        if dataset.surface:
            return dataset.surface
        if "backgrounds" in dataset.synth_directories:
            return "backgrounds"
        return "clean" if self.clean else "photos"

    def get_initial_model(self, arm: Arm) -> str:
        """Return the `init` of `arm`. It defaults to ImageNet, as the base model is pretrained on synthetic data."""
        return str(arm.train.get("init", self.train.get("init", IMAGENET)))

    def build_train_settings(self, arm: Arm, seed: int) -> TrainSettings:
        """Merge the `train` options of the study and of `arm`. An arm's `steps` or `minutes` overrides both keys."""
        study_options = dict(self.train)
        if arm.train.keys() & {"steps", "minutes"}:
            study_options.pop("steps", None)
            study_options.pop("minutes", None)
        options = merge_dicts(study_options, arm.train)
        options.pop("init", None)
        options["seed"] = seed
        return TrainSettings.from_options(**options)

    @model_validator(mode="before")
    @classmethod
    def _resolve_test_directory(cls, study_fields: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Make `test` an absolute path, unless it is the name of a dataset."""
        if "test" in study_fields and str(study_fields["test"]) not in study_fields.get("datasets", ()):
            return study_fields | {"test": str(resolve_existing_path(study_fields["test"], info))}
        return study_fields

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        arm_names = [arm.name for arm in self.all_arms]
        if len(set(arm_names)) < len(arm_names):
            raise ValueError(f"arms: names must be unique; got {arm_names}")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"seeds: values must be unique; got {list(self.seeds)}")
        for name, dataset in self.datasets.items():
            if dataset.synth is not None:
                self._validate_surface(name, dataset)
        for arm in self.all_arms:
            self._validate_arm(arm)
        return self

    def _validate_surface(self, name: str, dataset: DatasetConfig) -> None:
        surface_name = self.get_surface_name(dataset)
        if surface_name == self.test:
            raise ValueError(f"datasets.{name}.surface: {surface_name!r} is the test set")
        if surface_name in self.datasets:
            is_available = self.datasets[surface_name].render is not None
        else:
            directories = {"clean": self.clean, "photos": self.photos, **dataset.synth_directories}
            is_available = surface_name != "donors" and directories.get(surface_name) is not None
        if not is_available:
            raise ValueError(
                f"datasets.{name}.surface: {surface_name!r} is not set in the study and is not a rendered dataset"
            )

    def _validate_arm(self, arm: Arm) -> None:
        self.build_train_settings(arm, seed=0)
        for name in arm.data:
            if name == self.test:
                raise ValueError(f"arm {arm.name!r}: data includes the test set, {name!r}")
            if name not in self.datasets:
                raise ValueError(f"arm {arm.name!r}: data includes {name!r}, which is not a key of datasets")
        datasets = [self.datasets[name] for name in arm.data]
        surface_names = [self.get_surface_name(dataset) for dataset in datasets if dataset.synth is not None]
        needs_photos = not arm.data or arm.tier or arm.real or "photos" in surface_names
        has_photos = self.photos is not None and arm.photographs != 0
        if needs_photos and not has_photos:
            raise ValueError(f"arm {arm.name!r}: needs labelled photographs, but photos is unset or photographs is 0")
        if arm.tier and all(dataset.render is None for dataset in datasets):
            raise ValueError(f"arm {arm.name!r}: tier={arm.tier!r} requires a rendered dataset in data")
