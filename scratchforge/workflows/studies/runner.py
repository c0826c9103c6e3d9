"""`study`: trains every arm with every seed, and evaluates all models on one test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scratchforge.data import Dataset, map_images
from scratchforge.data.leaks import require_disjoint
from scratchforge.evaluate import Scores, evaluate
from scratchforge.runtime.config import merge_dicts
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike, read_document, write_document
from scratchforge.runtime.hashing import hash_files
from scratchforge.runtime.log import logger
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.segment import train
from scratchforge.segment.initialization import IMAGENET
from scratchforge.segment.segmenter import WEIGHTS_FILENAME, resolve_model_directory
from scratchforge.workflows.cache_keys import hash_photos
from scratchforge.workflows.stage_cache import Stage, StageCache, TrainingSummary
from scratchforge.workflows.studies.config import Arm, SettingsOverrides, StudyConfig
from scratchforge.workflows.studies.datasets import StudyDatasets
from scratchforge.workflows.studies.manifest import STUDY_FILENAME, StudyManifest, lock_study_directory
from scratchforge.workflows.studies.report import ReportAdditions, write_study_report
from scratchforge.workflows.studies.results import ArmResult, TrainingRun, format_finding


@dataclass(frozen=True)
class StudyResult:
    """The result of `study` or `demo`.

    Attributes:
        report: The HTML report.
        finding: A sentence that compares the arm of highest IoU with the second-ranked arm and with the baseline.
        iou: The test IoU by arm name, as the mean over seeds.
        models: The directory of the first seed's model, by arm name.
    """

    report: Path
    finding: str
    iou: dict[str, float]
    models: dict[str, Path]


def study(
    file: PathLike,
    *,
    out: PathLike,
    photos: PathLike | None = None,
    clean: PathLike | None = None,
    test: PathLike | None = None,
    classes: Sequence[str] | None = None,
    bit_depth: int | None = None,
    title: str | None = None,
    seeds: Sequence[int] | None = None,
    seed: int | None = None,
    count: int | None = None,
    size: int | str | tuple[int, int] | None = None,
    train: SettingsOverrides | None = None,
    diffusion: SettingsOverrides | None = None,
    datasets: Mapping[str, SettingsOverrides] | None = None,
    arms: Sequence[SettingsOverrides] | None = None,
    device: str = "auto",
    cluster: str | None = None,
) -> StudyResult:
    """Generate a study's datasets, train and evaluate each arm with each seed, and write the report.

    Each argument from `photos` to `arms` overrides the study file, unless it is None. Dicts are merged key by key.

    Args:
        file: The study file, in TOML.
        out: The output directory. Stages that an earlier study finished there with the same inputs are reused.
        photos: Labelled training photographs.
        clean: Defect-free photographs.
        test: Labelled test photographs.
        classes: The label classes in `photos` and `test` that are scratches.
        bit_depth: The significant bits of 16-bit image files. By default it is inferred from all photographs.
        title: The report's title.
        seeds: The training seeds.
        seed: A single training seed, which takes precedence over `seeds`.
        count: The number of synthetic samples in an arm, divided equally among its datasets.
        size: The size of the synthetic samples in pixels: a side, or width and height.
        train: Options of `segment.train` for every arm. `init` defaults to "imagenet".
        diffusion: Options of `synth.train`.
        datasets: The keys of each `DatasetConfig`, by dataset name.
        arms: The keys of each `Arm`.
        device: "auto", "cpu" or "gpu".
        cluster: The address of a Dask scheduler whose workers generate the datasets.

    Returns:
        The report's path, the finding, and each arm's IoU and model.

    Raises:
        InputError: The study or an image is invalid, a test image leaks into the training data, or `out` holds files
            that `study` did not write.
        RunError: A stage failed.
    """
    study_path = Path(file)
    output_directory = Path(out)
    overrides = {
        "photos": _resolve_optional_path(photos),
        "clean": _resolve_optional_path(clean),
        "test": _resolve_optional_path(test),
        "classes": classes,
        "bit_depth": bit_depth,
        "title": title,
        "seeds": seeds if seed is None else [seed],
        "count": count,
        "size": size,
        "train": train,
        "diffusion": diffusion,
        "datasets": datasets,
        "arms": arms,
    }
    config = StudyConfig.parse(merge_dicts(read_document(study_path), overrides), study_path)
    execution = ExecutionConfig.parse({"device": device, "cluster": cluster})
    study_datasets = StudyDatasets(config, StageCache(output_directory), execution)
    with lock_study_directory(output_directory, StudyManifest):
        return run_study(study_datasets, ReportAdditions(), source_path=study_path)


def run_study(datasets: StudyDatasets, additions: ReportAdditions, *, source_path: Path | None = None) -> StudyResult:
    """Run a parsed study in an output directory that the caller has locked.

    Args:
        datasets: The study's datasets, config and cache.
        additions: Additional content for the report.
        source_path: The study file, which is not overwritten even if it is the output directory's `study.toml`.

    Returns:
        The report's path, the finding, and each arm's IoU and model.

    Raises:
        InputError: The test set has no scratches or leaks into the training data, or an arm has too few photographs.
    """
    arms = datasets.config.all_arms
    _validate_test_set(datasets)
    for arm in arms:
        datasets.copy_photos(arm)  # This call rejects an invalid `photographs` count before training.
    resolved_study_path = datasets.cache.output_directory / STUDY_FILENAME
    if source_path is None or source_path.resolve() != resolved_study_path.resolve():
        write_document(resolved_study_path, datasets.config.to_dict(exclude_unset=True))
    test_hash = hash_photos(datasets.test_set.items, datasets.bit_depth)
    results = [_run_arm(datasets, arm, test_hash) for arm in arms]
    finding = format_finding(results, is_simulated=datasets.test_set.synthetic)
    return StudyResult(
        report=write_study_report(datasets, results, finding, additions),
        finding=finding,
        iou={result.arm.name: result.iou.value for result in results},
        models={result.arm.name: result.runs[0].model_directory for result in results},
    )


def _resolve_optional_path(path: PathLike | None) -> str | None:
    """Return `path` as an absolute path, so that it is not read as relative to the study file."""
    return str(Path(path).resolve()) if path else None


def _validate_test_set(datasets: StudyDatasets) -> None:
    """Raise `InputError` if the test set has no scratch, or if an image directory of the study leaks a test image."""
    test_set = datasets.test_set
    if not any(map_images(test_set.items, lambda labelled: bool(labelled.mask.any()))):
        raise InputError(f"{test_set.directory}: every mask is empty; the test set must contain a labelled scratch")
    input_datasets = [datasets.photos] if datasets.photos else []
    input_datasets += datasets.backgrounds.values()
    input_items = [item for dataset in input_datasets for item in dataset.items]
    require_disjoint(test_set.items, input_items, input_datasets)


def _hash_initial_model(init: str) -> str:
    weights_path = resolve_model_directory(init) / WEIGHTS_FILENAME
    if not weights_path.is_file():
        raise InputError(f"train.init: {weights_path}: no such file")
    return hash_files(weights_path)


def _run_arm(datasets: StudyDatasets, arm: Arm, test_hash: str) -> ArmResult:
    arm_datasets = datasets.generate_arm_datasets(arm)
    synthetic_datasets = list(arm_datasets.values())
    runs = [
        _train_and_evaluate_model(datasets, arm, synthetic_datasets, seed, test_hash) for seed in datasets.config.seeds
    ]
    return ArmResult(arm, arm_datasets, runs)


def _train_and_evaluate_model(
    datasets: StudyDatasets, arm: Arm, synthetic_datasets: list[Dataset], seed: int, test_hash: str
) -> TrainingRun:
    """Train `arm` with `seed`, and evaluate the model on the test set."""
    photos = datasets.copy_photos(arm) if arm.trains_on_photographs else None
    settings = datasets.config.build_train_settings(arm, seed)
    options = settings.to_dict(exclude_unset=True)
    init = datasets.config.get_initial_model(arm)
    device = datasets.execution.device

    def train_model(directory: Path) -> TrainingSummary:
        logger.info(f"Arm {arm.name}, seed {seed}")
        result = train(synthetic_datasets, real=photos or (), out=directory, init=init, device=device, **options)
        return TrainingSummary(result.steps, result.seconds)

    dataset_inputs = [[dataset.directory.name, len(dataset.items)] for dataset in synthetic_datasets]
    inputs: list[object] = [dataset_inputs, photos.directory.name if photos else None, settings]
    if init != IMAGENET:
        # An unset option is inherited from the initial model, so the key must distinguish it from a default value.
        inputs += [_hash_initial_model(init), options]
    training_output = datasets.cache.run_stage(
        Stage.TRAIN_SEGMENTER,
        inputs,
        train_model,
        result_type=TrainingSummary,
        label=f"Training {arm.name}, seed {seed}",
    )
    evaluation_output = datasets.cache.run_stage(
        Stage.EVALUATE,
        [training_output.directory.name, test_hash],
        lambda _: evaluate(training_output.directory, datasets.test_set, device=device),
        result_type=Scores,
        output_paths=[],
        label=f"Evaluating {arm.name}, seed {seed}",
    )
    return TrainingRun(
        seed, training_output.directory, training_output.result.steps, training_output.seconds, evaluation_output.result
    )
