"""The `train` and `pretrain` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from scratchforge.cli.app import app
from scratchforge.cli.options import (
    BitDepth,
    Classes,
    Device,
    Json,
    Minutes,
    Out,
    Seed,
    collect_options,
    print_result,
)

if TYPE_CHECKING:
    from scratchforge.segment.training_run import TrainResult

_NETWORKS = "unet-lite (default), unet, unet++, fpn, deeplabv3, segformer, segnet, transcnn or transcnn-small."
_Datasets = Annotated[list[Path] | None, Argument(help="Rendered or diffusion datasets.")]
_Network = Annotated[str | None, Option(help=_NETWORKS)]
_Encoder = Annotated[str | None, Option(help="A timm encoder that replaces the network's default encoder.")]
_Pretrained = Annotated[bool | None, Option(help="Start from pretrained weights.  [default: yes]")]
_LearningRate = Annotated[float | None, Option(help="Peak learning rate.")]


@app.command()
def train(
    out: Out,
    datasets: _Datasets = None,
    real: Annotated[
        list[Path] | None, Option(help="Labelled photographs, or clean images; may be repeated.", metavar="PHOTOS")
    ] = None,
    tier: Annotated[str | None, Option(help="Only renders of these tiers, such as high or high,medium.")] = None,
    network: _Network = None,
    encoder: _Encoder = None,
    members: Annotated[int | None, Option(help="Size of the ensemble.  [default: 1]")] = None,
    pretrained: _Pretrained = None,
    procedural: Annotated[
        bool | None, Option(help="Add procedural defects to each batch.  [default: from base]")
    ] = None,
    loss: Annotated[str | None, Option(help="A sum of bce, dice, iou, focal, tversky.  [default: bce+dice]")] = None,
    strategy: Annotated[str | None, Option(help="real, synthetic, mixed, finetune or gradual.")] = None,
    real_share: Annotated[float | None, Option(help="Fraction of real images for mixed and finetune.")] = None,
    final_share: Annotated[float | None, Option(help="Final real fraction for gradual.  [default: 0.8]")] = None,
    init: Annotated[
        Path | None, Option(help="A segmenter to start from, or imagenet.  [default: base]", metavar="MODEL")
    ] = None,
    steps: Annotated[int | None, Option(help="Budget in steps.  [default: from the labels, or 1000]")] = None,
    minutes: Minutes = None,
    preset: Annotated[str | None, Option(help="patch-split, or its baseline whole-image.")] = None,
    crop_px: Annotated[int | None, Option(help="Side of the square centre crop.")] = None,
    clahe: Annotated[float | None, Option(help="Apply CLAHE with this clip limit.")] = None,
    resize_px: Annotated[int | None, Option(help="Side of the square resized input.")] = None,
    scale: Annotated[float | None, Option(help="Input scale factor.  [default: from the label widths]")] = None,
    patch_px: Annotated[int | None, Option(help="Side of the training patches.  [default: 128]")] = None,
    batch: Annotated[int | None, Option(help="Batch size in patches.  [default: 8]")] = None,
    learning_rate: _LearningRate = None,
    holdout: Annotated[float | None, Option(help="Validation fraction, for selecting weights and threshold.")] = None,
    threshold: Annotated[float | None, Option(help="Fixed probability threshold.")] = None,
    mirrors: Annotated[int | None, Option(help="Average 1, 2 or 4 flips at prediction.")] = None,
    bit_depth: BitDepth = None,
    seed: Seed = None,
    device: Device = "auto",
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Train a segmenter on any mix of sources."""
    options = collect_options(locals(), "datasets", "real")
    options["preprocessing"] = {name: options.pop(name, None) for name in ("crop_px", "clahe", "resize_px", "scale")}
    from scratchforge.segment import train

    _print_training_result(train(**options), as_json)


@app.command()
def pretrain(
    out: Out,
    datasets: _Datasets = None,
    steps: Annotated[int | None, Option(help="Budget in steps.  [default: that of the shipped model]")] = None,
    minutes: Minutes = None,
    dataset_share: Annotated[float | None, Option(help="Fraction of samples from DATASETS.  [default: 0.2]")] = None,
    network: _Network = None,
    encoder: _Encoder = None,
    pretrained: _Pretrained = None,
    batch: Annotated[int | None, Option(help="Batch size.  [default: 64 on a GPU, 8 on a CPU]")] = None,
    patch_px: Annotated[int | None, Option(help="Patch side.  [default: 256 on a GPU, 160 on a CPU]")] = None,
    learning_rate: _LearningRate = None,
    seed: Seed = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Rebuild the base model from generated images."""
    options = collect_options(locals())
    from scratchforge.segment import pretrain

    _print_training_result(pretrain(**options), as_json)


def _print_training_result(result: "TrainResult", as_json: bool) -> None:
    text = f"{result.out}: {result.steps} steps in {result.seconds:.0f} s, threshold {result.threshold}"
    if result.held_out_iou is not None:
        text += f", validation IoU {result.held_out_iou:.3f}"
    print_result(result, as_json, text)
