"""Run the suite, or report its results.

    python -m benchmarks.suite run SUITE RESULTS.jsonl --methods base imagenet [--labels 0 1 5] [--draws 0 1 2]
    python -m benchmarks.suite report RESULTS.jsonl
    python -m benchmarks.suite errors SUITE SHEET.jpg [--method base] [--labels 1] [--draw 0]

SUITE holds NAME/{train,test,clean}. `run` appends one line for each trial, and skips the trials that are there.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import product
from pathlib import Path

from benchmarks.suite.methods import METHODS, Environment, Trial, run_trial
from benchmarks.suite.report import format_report, read_results, write_error_sheet
from scratchforge.runtime.files import append_bytes, encode_json


def run_trials(arguments: argparse.Namespace) -> None:
    environment = Environment(
        arguments.suite, arguments.work, arguments.base, arguments.minutes, arguments.released, arguments.anomalib
    )
    surfaces = arguments.surfaces or sorted(path.name for path in arguments.suite.glob("*/"))
    finished = read_results(arguments.results)
    trials = [
        Trial(f"{method}:{arguments.tag}" if arguments.tag else method, surface, label_count, draw)
        for draw, label_count, surface, method in product(
            arguments.draws, arguments.labels, surfaces, arguments.methods
        )
        if label_count in METHODS[method].label_counts and (label_count or not draw)
        if not METHODS[method].needs_clean_images or (arguments.suite / surface / "clean").is_dir()
    ]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as executor:
        futures = [executor.submit(run_trial, trial, environment) for trial in trials if trial not in finished]
        for future in as_completed(futures):
            line = encode_json(future.result())
            append_bytes(arguments.results, line + b"\n")
            print(line.decode(), flush=True)
    print(format_report(read_results(arguments.results)))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    run, report, errors = (commands.add_parser(name) for name in ("run", "report", "errors"))
    for command in (run, errors):
        command.add_argument("suite", type=Path)
        command.add_argument("--work", type=Path, default=Path("runs/suite"), help="where models and masks are kept")
    for command in (run, report):
        command.add_argument("results", type=Path)
    run.add_argument("--methods", nargs="+", choices=METHODS, default=["base", "imagenet"])
    run.add_argument("--labels", nargs="+", type=int, default=[0, 1, 5])
    run.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    run.add_argument("--surfaces", nargs="+")
    run.add_argument("--base", default="base", help="another model from `pretrain`, in place of the shipped one")
    run.add_argument("--tag", help="suffix of the methods' names in the results")
    run.add_argument("--minutes", type=float, default=2, help="the budget of auto-released")
    run.add_argument("--released", type=Path, help="a checkout of commit cdab06f, for auto-released")
    run.add_argument("--anomalib", type=Path, help="the Python of an environment with anomalib")
    run.add_argument("--jobs", type=int, default=1, help="trials at a time; above 1, their seconds mean little")
    errors.add_argument("sheet", type=Path)
    errors.add_argument("--method", default="base")
    errors.add_argument("--labels", type=int, default=0)
    errors.add_argument("--draw", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.command == "run":
        run_trials(arguments)
    elif arguments.command == "report":
        print(format_report(read_results(arguments.results)))
    else:
        surfaces = sorted(path.name for path in arguments.suite.glob("*/"))
        trials = [Trial(arguments.method, surface, arguments.labels, arguments.draw) for surface in surfaces]
        write_error_sheet(arguments.sheet, trials, arguments.suite, arguments.work)


if __name__ == "__main__":
    main()
