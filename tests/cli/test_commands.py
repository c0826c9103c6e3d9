import json
import os
import subprocess
import sys

import pytest

from scratchforge import __version__
from scratchforge.cli import run_command


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("render absent.toml", "absent.toml"),
        ("render --part absent.stl", "absent.stl"),
        ("render --part part.stl", "part.stl"),
        ("render recipe.toml", "did you mean 'seed'"),
        ("render --part " + os.fsdecode("pièce.stl".encode("latin-1")), r"pi\xe8ce.stl"),
        ("fit photos", "1.png: has no mask"),
        ("synth generate photos", "not a diffusion model"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(
    command, expected_text, make_photos, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "part.stl").write_text("no mesh")
    (tmp_path / "recipe.toml").write_text("sede = 1")
    (make_photos(2, directory=tmp_path / "photos") / "masks/1.png").unlink()
    exit_status = run_command([*command.split(), "--out", "out"])
    stdout, stderr = capsys.readouterr()
    assert (exit_status, stdout, stderr.count("\n")) == (2, "", 1), stderr
    assert expected_text in stderr
    assert not (tmp_path / "out").exists()


def test_pipeline_from_render_to_evaluate_exceeds_minimum_iou(run_cli, photos, holdout_photos, tmp_path):
    def run_with_json(*arguments):
        process = run_cli(*arguments, "--json")
        assert process.returncode == 0, process.stderr
        assert "nanobind" not in process.stderr
        return json.loads(process.stdout)

    statistics, renders, model, predictions = (tmp_path / name for name in ("s.json", "renders", "model", "masks"))
    assert run_with_json("fit", photos, "--out", statistics)["scratches"] == 10
    render_flags = ["--part", "plate", "--scratches", statistics, "--size", 96, "--count", 12]
    assert run_with_json("render", *render_flags, "--out", renders)["made"] == 12
    assert run_with_json("train", renders, "--steps", 60, "--patch-px", 64, "--out", model)["steps"] == 60
    assert run_with_json("predict", model, holdout_photos / "images", "--out", predictions)["images"] == 4
    assert run_with_json("evaluate", predictions, holdout_photos)["iou"] > 0.4


def test_console_script_flushes_stdout_and_sets_exit_status(run_cli):
    assert run_cli("--version").stdout == f"{__version__}\n"
    assert run_cli("render", "--no-such-flag").returncode == 2


def test_help_does_not_import_large_dependencies():
    command = [sys.executable, "-X", "importtime", "-m", "scratchforge", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition(" ")[2] for line in process.stderr.splitlines()}
    assert "evaluate" in process.stdout
    assert "typer" in imported_modules
    assert not imported_modules & {"torch", "bpy", "numpy", "pydantic"}
