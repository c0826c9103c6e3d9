"""The duration of each command through the CLI and through Python, on a small and a large input.

python -m benchmarks.commands PHOTOS MODEL DIFFUSION_MODEL OUT [COMMAND...] [--baseline CHECKOUT]

Compile both checkouts first (`python -m compileall`), as an installation does.
The large dataset is 50 copies of PHOTOS, and the large frames are 2448×2048. Python's times exclude its imports.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.segment_speed import measure_duration, write_mosaic
from scratchforge import synth
from scratchforge.data import export_dataset, open_dataset
from scratchforge.evaluate import calibrate, evaluate, grade, view
from scratchforge.render import render
from scratchforge.segment import predict, train
from scratchforge.textures import fit
from scratchforge.workflows import doctor

COPY_COUNT = 50
LARGE_FRAME_COUNT = 4


class Case(NamedTuple):
    command: str
    function: Callable
    output_suffix: str | None  # None if the command takes no --out.
    calls: list[tuple[list, dict]]  # Positional and keyword arguments, for the small and the large input.

    @property
    def label(self):
        init = self.calls[0][1].get("init")
        return f"{self.command} --init {init}" if init else self.command


def run_cli(*arguments, checkout=None):
    variables = os.environ | {"PYTHONPATH": str(checkout)} if checkout else None
    command = [sys.executable, "-P", "-m", "scratchforge", *map(str, arguments)]
    subprocess.run(command, env=variables, check=True, capture_output=True)


def write_copies(photos, directory):
    for item in open_dataset(photos).items:
        for file in item.files:
            (directory / file.parent.name).mkdir(parents=True, exist_ok=True)
            for copy_index in range(COPY_COUNT):
                shutil.copyfile(file, directory / file.parent.name / f"{copy_index}-{file.name}")
    return directory


def create_cases(photos, model, diffusion_model, directory):
    small_dataset = shutil.copytree(photos, directory / "small")
    large_dataset = write_copies(photos, directory / "large")
    small_frame = open_dataset(small_dataset).items[0].image
    large_frames = directory / "frames"
    for index in range(LARGE_FRAME_COUNT):
        write_mosaic(photos, 2448, 2048, large_frames / f"{index}.png")
    renders = render(part="plate", count=6, size=128, out=directory / "renders").out

    def list_dataset_calls(**options):
        return [([small_dataset], options), ([large_dataset], options)]

    generate_calls = [([diffusion_model], {"count": 2}), ([diffusion_model], {"count": 8, "size": 512})]
    grade_calls = [
        ([renders], {"reference": small_dataset, "most": 1}),
        ([renders], {"reference": large_dataset, "most": 8}),
    ]
    return [
        Case("fit", fit, ".json", list_dataset_calls()),
        Case("view", view, ".html", list_dataset_calls()),
        Case("export", export_dataset, "", list_dataset_calls(format="coco")),
        Case("evaluate", evaluate, None, [([small_dataset, small_dataset], {}), ([large_dataset, large_dataset], {})]),
        Case("predict", predict, "", [([model, small_frame], {}), ([model, large_frames], {})]),
        Case("train", train, "", list_dataset_calls(steps=20, holdout=0, init="imagenet")),
        Case("train", train, "", list_dataset_calls(steps=20, holdout=0)[:1]),
        Case("synth train", synth.train, "", list_dataset_calls(steps=20)),
        Case("synth generate", synth.generate, "", generate_calls),
        Case("render", render, "", [([], {"count": 2, "size": 128}), ([], {"count": 2, "size": "1920x1080"})]),
        Case("grade", grade, None, grade_calls),
        Case("calibrate", calibrate, ".toml", list_dataset_calls(minutes=0.2)),
        Case("doctor", doctor, None, [([], {})]),
    ]


def measure_case(case, directory, baseline_checkout):
    """Yield durations in seconds for each call of `case`: through the baseline's CLI, the CLI, and Python."""
    for call_index, (arguments, options) in enumerate(case.calls):
        for interface in ("baseline", "cli", "python") if baseline_checkout else ("cli", "python"):
            call_options = dict(options)
            if case.output_suffix is not None:
                call_options["out"] = directory / f"{case.label}-{call_index}-{interface}{case.output_suffix}"
            if interface == "python":
                yield measure_duration(partial(case.function, *arguments, **call_options))
                continue
            checkout = baseline_checkout if interface == "baseline" else None
            if checkout:
                call_options.pop("init", None)  # Version 0.1.0 always starts from ImageNet weights.
            flags = [word for key, value in call_options.items() for word in (f"--{key}", value)]
            yield measure_duration(partial(run_cli, *case.command.split(), *arguments, *flags, checkout=checkout))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("photos", "model", "diffusion_model", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("commands", nargs="*")
    parser.add_argument("--baseline", type=Path, help="a checkout of version 0.1.0, whose CLI is timed too")
    arguments = parser.parse_args()
    print(f"--help: {measure_duration(partial(run_cli, '--help'), repeat_count=5):.2f} s")
    for case in create_cases(arguments.photos, arguments.model, arguments.diffusion_model, arguments.out):
        if not arguments.commands or case.command in arguments.commands:
            cells = [f"{seconds:.1f}" for seconds in measure_case(case, arguments.out, arguments.baseline)]
            print(f"| `{case.label}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
