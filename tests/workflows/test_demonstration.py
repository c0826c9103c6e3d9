import subprocess
import sys

import pytest

# This script runs the CLI with every sample count and step count reduced to its minimum.
SMALL_DEMO_SCRIPT = """
from scratchforge.cli import main
from scratchforge.workflows import demonstration

demonstration.demo.__kwdefaults__["scale"] = 0.01
main()
"""


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    """Return the demo's output directory, and the lines of its stdout and stderr in the order printed."""
    directory = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-u", "-c", SMALL_DEMO_SCRIPT, "demo", "--out", directory]
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False)
    assert process.returncode == 0, process.stdout
    return directory, process.stdout.splitlines()


def test_demo_prints_its_result_last(demo_run):
    directory, lines = demo_run
    assert [line.split()[-1] for line in lines[-4:-1]] == ["rendered", "diffusion", "both"]
    assert lines[-1] == f"Report: {directory / 'report.html'}"


def test_demo_report_is_self_contained(demo_run):
    directory, _ = demo_run
    page = (directory / "report.html").read_text()
    for expected_text in ("test images are simulated", "Quality tiers: blades", "rendered blades"):
        assert expected_text in page
    assert page.count("<img") == page.count('<img src="data:') > 20


def test_demo_predicts_each_test_image(demo_run):
    directory, _ = demo_run
    assert len(list(directory.glob("predictions/masks/*.png"))) == 3
