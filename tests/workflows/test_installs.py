"""Scratchforge installed into a new virtual environment, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


def install_in_new_environment(python, requirement, directory):
    """Install `requirement` into `directory`/venv. uv shares its download cache between environments."""
    subprocess.run([python, "-m", "venv", "--without-pip", directory / "venv"], check=True)
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", directory / "venv/bin/python", requirement]
    subprocess.run(command, cwd=directory, check=True)


def run_installed_program(directory, program, *arguments):
    command = [directory / "venv/bin" / program, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs_after_installation(source, tmp_path):
    requirement = f"git+file://{REPOSITORY_ROOT}"
    if source == "wheel":
        build_command = [sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, REPOSITORY_ROOT]
        subprocess.run(build_command, check=True)
        (requirement,) = tmp_path.glob("*.whl")
    install_in_new_environment(sys.executable, requirement, tmp_path)
    script = "from scratchforge.workflows import demo; demo(out='demo', scale=0.01)"
    process = run_installed_program(tmp_path, "python", "-c", script)
    assert process.returncode == 0, process.stderr
    assert "Quality tiers" in (tmp_path / "demo/report.html").read_text()


def test_python_without_bpy_supports_every_command_except_render(photos, holdout_photos, tmp_path):
    install_in_new_environment(os.environ.get("NEWER_PYTHON", "python3.14"), REPOSITORY_ROOT, tmp_path)
    for arguments in (
        ["doctor"],
        ["auto", photos, "--minutes", 0.3, "--out", "auto"],
        ["predict", "auto/model", holdout_photos, "--out", "predictions"],
        ["evaluate", "predictions", holdout_photos],
        ["calibrate", photos, "--minutes", 0.1, "--out", "recipe.toml"],
        ["export", photos, "--format", "yolo", "--out", "yolo"],
        ["view", "yolo"],
    ):
        process = run_installed_program(tmp_path, "scratchforge", *arguments)
        assert process.returncode == 0, process.stderr
    process = run_installed_program(tmp_path, "scratchforge", "render", "--out", "renders")
    assert process.returncode == 1
    assert "Python 3.13" in process.stderr
