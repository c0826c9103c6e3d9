"""One trial: a method learns from a draw of labelled photographs and the clean images, and predicts the test set."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scratchforge.data import open_dataset
from scratchforge.evaluate import evaluate
from scratchforge.segment import TrainSettings, predict, train
from scratchforge.segment.schedule import choose_schedule
from scratchforge.training.devices import describe_device, select_device

# A step from ImageNet weights generates no synthetic data, so the baseline gets this many for each step from `base`.
IMAGENET_STEP_RATIO = 1.25


class Trial(NamedTuple):
    method: str  # A key of METHODS, and optionally ":TAG".
    surface: str
    labels: int
    draw: int

    def get_directory(self, work_directory: Path) -> Path:
        return work_directory / f"{self.method.replace(':', '-')}-{self.surface}-{self.labels}-{self.draw}"


@dataclass(frozen=True)
class Environment:
    suite_directory: Path
    work_directory: Path
    base_model: str
    auto_minutes: float
    released_checkout: Path | None
    anomalib_python: Path | None


@dataclass(frozen=True)
class _Inputs:
    labelled: Path | None
    clean: Path | None
    test_images: Path
    directory: Path
    seed: int

    @property
    def photographs(self) -> list[Path]:
        return [path for path in (self.labelled, self.clean) if path]


def _train_from_base(inputs: _Inputs, environment: Environment) -> Path | str:
    if inputs.labelled is None:
        return environment.base_model
    return train(
        real=inputs.photographs, init=environment.base_model, seed=inputs.seed, out=inputs.directory / "model"
    ).out


def _train_from_imagenet(inputs: _Inputs, environment: Environment) -> Path:
    label_count = len(open_dataset(inputs.labelled).items)
    steps = round(IMAGENET_STEP_RATIO * choose_schedule(TrainSettings(procedural=True), label_count).steps)
    return train(
        real=inputs.photographs, init="imagenet", steps=steps, seed=inputs.seed, out=inputs.directory / "model"
    ).out


def _run_released_auto(inputs: _Inputs, environment: Environment) -> Path:
    if environment.released_checkout is None:
        raise SystemExit("auto-released needs --released")
    command = [sys.executable, "-P", "-m", "scratchforge", "auto", inputs.labelled, "--out", inputs.directory / "auto"]
    command += ["--minutes", environment.auto_minutes, "--seed", inputs.seed]
    command += ["--clean", inputs.clean] if inputs.clean else []
    variables = os.environ | {"PYTHONPATH": str(environment.released_checkout)}
    subprocess.run([str(argument) for argument in command], env=variables, check=True, stdout=sys.stderr)
    return inputs.directory / "auto/model"


def _run_anomalib(model_name: str) -> Callable[[_Inputs, Environment], None]:
    def write_masks(inputs: _Inputs, environment: Environment) -> None:
        if environment.anomalib_python is None:
            raise SystemExit("the anomalib methods need --anomalib")
        script = Path(__file__).with_name("anomalib_masks.py")
        arguments = [model_name, inputs.clean, inputs.test_images, inputs.directory / "predictions/masks"]
        subprocess.run([environment.anomalib_python, "-P", script, *arguments], check=True, stdout=sys.stderr)

    return write_masks


class Method(NamedTuple):
    run: Callable[[_Inputs, Environment], Path | str | None]  # Returns a model, or None after writing the masks itself.
    label_counts: range
    needs_clean_images: bool = False


METHODS = {
    "base": Method(_train_from_base, range(1000)),
    "imagenet": Method(_train_from_imagenet, range(1, 1000)),
    "auto-released": Method(_run_released_auto, range(1, 1000)),
    **{name: Method(_run_anomalib(name), range(1), True) for name in ("padim", "patchcore", "anomalydino")},
}


def _copy_draw(train_directory: Path, trial: Trial, output_directory: Path) -> Path:
    """Draw d of k labels is the training images numbered (d·k + i) mod n, for i < k."""
    items = open_dataset(train_directory).items
    for offset in range(trial.labels):
        item = items[(trial.draw * trial.labels + offset) % len(items)]
        for name, path in (("images", item.image), ("masks", item.mask)):
            (output_directory / name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, output_directory / name / path.name)
    return output_directory


def run_trial(trial: Trial, environment: Environment) -> dict[str, object]:
    """Return the trial's line of the results file. `seconds` excludes prediction, except for anomalib."""
    surface_directory = environment.suite_directory / trial.surface
    directory = trial.get_directory(environment.work_directory).absolute()
    labelled = _copy_draw(surface_directory / "train", trial, directory / "labelled") if trial.labels else None
    clean = surface_directory / "clean" if (surface_directory / "clean").is_dir() else None
    inputs = _Inputs(labelled, clean, surface_directory / "test/images", directory, trial.draw)
    start_time = time.monotonic()
    model = METHODS[trial.method.partition(":")[0]].run(inputs, environment)
    seconds = round(time.monotonic() - start_time, 1)
    if model is not None:
        predict(model, inputs.test_images, out=directory / "predictions", overlays=False)
    scores = evaluate(directory / "predictions", surface_directory / "test")
    pixel_scores = {name: round(getattr(scores, name) or 0.0, 4) for name in ("iou", "precision", "recall")}
    return trial._asdict() | pixel_scores | {"seconds": seconds, "device": describe_device(select_device("auto"))}
