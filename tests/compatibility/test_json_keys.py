"""Each command's `--json` object keeps the keys that it had at commit cdab06f. Additional keys are allowed."""

import json

import pytest

from scratchforge.cli import run_command

GENERATION_KEYS = "out count made seconds device"
SCORE_KEYS = (
    "iou dice precision recall tolerant_f1 image_iou.mean image_iou.deviation image_dice.mean image_dice.deviation "
    "deep.iou deep.dice deep.found deep.scratches shallow.iou shallow.dice shallow.found shallow.scratches "
    "scratches scratches_found images clean_images false_alarms_per_clean_image simulated per_image"
)
KEYS_BY_COMMAND = {
    "render --part plate --size 64 --quality draft --count 3 --out renders": GENERATION_KEYS,
    "fit photos --out new.json": "out plot photographs scratches",
    "synth generate diffusion --scratches scratches.json --backgrounds clean/images --size 64 --count 2 "
    "--out synthetic": GENERATION_KEYS,
    "synth train clean/images --steps 1 --out new": "out steps seconds device",
    "train --real photos --encoder mobilenetv3_small_050 --steps 80 --patch-px 64 --out segmenter": (
        "out steps seconds threshold held_out_iou device"
    ),
    "predict segmenter test/images --out new": "out images defects products failed_products seconds",
    "evaluate predictions test": SCORE_KEYS,
    "export renders --format coco --out new": "out format images scratches",
    "view renders": "out images scratches",
    "auto photos --minutes 0.05 --out auto": "model report finding trained_on kept_aside iou gain seconds",
    "grade renders --reference photos --most 1": (
        "finishes.finish finishes.tier finishes.rank finishes.psnr finishes.ssim finishes.scratch_psnr "
        "finishes.scratch_ssim finishes.texture_db method indistinct references simulated"
    ),
    "calibrate photos --minutes 0.01 --out recipe.toml": (
        "out sheet pattern roughness rig psnr texture_db evaluations seconds"
    ),
    "doctor": "ok checks.name checks.status checks.detail",
}
SLOW_COMMANDS = ("synth train", "grade", "calibrate", "doctor")


def list_keys(value, prefix=""):
    """Return the dotted path of every key in a JSON value. The items of a list share its path."""
    if isinstance(value, list):
        return {key for item in value for key in list_keys(item, prefix)}
    if not isinstance(value, dict):
        return set()
    nested_keys = {key for name, item in value.items() for key in list_keys(item, f"{prefix}{name}.")}
    return {prefix + name for name in value} | nested_keys


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command, marks=[pytest.mark.slow] if command.startswith(SLOW_COMMANDS) else [])
        for command in KEYS_BY_COMMAND
    ],
)
def test_json_output_keeps_released_keys(command, format_1_directory, monkeypatch, capsys):
    monkeypatch.chdir(format_1_directory)
    exit_status = run_command([*command.split(), "--json"])
    output = capsys.readouterr()
    assert exit_status == 0, output.err
    assert set(KEYS_BY_COMMAND[command].split()) <= list_keys(json.loads(output.out))
