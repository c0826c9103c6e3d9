"""Training and prediction speed against a baseline of fp32 smp and torch.

    python -m benchmarks.segment_speed train PHOTOS TEST OUT
    python -m benchmarks.segment_speed predict MODEL UNETPP_MODEL TEST OUT
    python -m benchmarks.segment_speed memory MODEL TEST OUT

Both sides use a GPU if there is one. The baseline runs first, before Scratchforge has configured the allocator.
"""

import math
import resource
import shutil
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

from scratchforge.data import open_dataset
from scratchforge.evaluate import evaluate
from scratchforge.measure import ConfusionCounts
from scratchforge.segment import Segmenter, predict, train

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE = 8
SEEDS = (0, 1, 2)
STEPS_BY_PATCH_PX = {256: 80, 160: 600}
BASELINE_MEAN, BASELINE_STD = 0.45, 0.225
BASELINE_TILE_PX = 256
SETUP_S = 3  # The part of a default training's duration that its `minutes` does not cover.


def measure_duration(job, repeat_count=1):
    """Return the shortest duration of `job()` in seconds."""
    return min(timeit.repeat(job, setup="gc.enable()", number=1, repeat=repeat_count))


def train_baseline(photos, patch_px, steps):
    """Train smp's U-Net on a pretrained ResNet-18 with BCE + Dice. Return it and the duration of its steps."""
    torch.manual_seed(0)
    samples = [
        (tv_tensors.Image(image.transpose(2, 0, 1) / np.float32(255)), tv_tensors.Mask(mask[None].astype(np.uint8)))
        for image, mask, _ in (item.load() for item in open_dataset(photos).items)
    ]
    crop = v2.RandomResizedCrop(patch_px, scale=(0.4, 1), ratio=(0.9, 1.1))
    augment = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(), v2.ColorJitter(0.25, 0.25)])
    network = smp.Unet("tu-resnet18", encoder_weights=True, in_channels=len(samples[0][0])).to(DEVICE)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    dice_loss = smp.losses.DiceLoss("binary")
    start_time = time.perf_counter()
    for step in range(steps):
        batch = [augment(*samples[index]) for index in torch.randint(len(samples), (BATCH_SIZE,))]
        images, masks = (
            torch.stack(tensors).rot90(step, (2, 3)).contiguous().to(DEVICE).float()
            for tensors in zip(*batch, strict=True)
        )
        logits = network((images - BASELINE_MEAN) / BASELINE_STD)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, masks) + dice_loss(logits, masks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network.eval(), time.perf_counter() - start_time


@torch.inference_mode()
def compute_baseline_iou(network, test_photos):
    counts = ConfusionCounts()
    for item in open_dataset(test_photos).items:
        image, mask, _ = item.load()
        height, width = mask.shape
        padded = np.pad(image, [(0, -height % 32), (0, -width % 32), (0, 0)], "symmetric")
        batch = torch.from_numpy(padded).permute(2, 0, 1)[None].to(DEVICE) / 255
        logits = network((batch - BASELINE_MEAN) / BASELINE_STD)[0, 0, :height, :width]
        counts += ConfusionCounts.from_masks(logits.cpu().numpy() > 0, mask)
    return counts.iou


def benchmark_training(photos, test_photos, output_directory):
    baseline_s = {}
    for patch_px, steps in STEPS_BY_PATCH_PX.items():
        network, baseline_s[patch_px] = train_baseline(photos, patch_px, steps)
        iou = compute_baseline_iou(network, test_photos)
        print(f"baseline, {steps} steps at {patch_px} px: {baseline_s[patch_px]:.0f} s, IoU {iou:.3f}", flush=True)
    for patch_px, steps in STEPS_BY_PATCH_PX.items():
        directory = output_directory / f"unet-{patch_px}"
        result = train(real=photos, out=directory, network="unet", steps=steps, patch_px=patch_px, holdout=0)
        speedup = baseline_s[patch_px] / result.seconds
        iou = evaluate(directory, test_photos).iou
        print(f"same network at {patch_px} px, with set-up: {result.seconds:.0f} s, {speedup:.2f}×, IoU {iou:.3f}")
    minutes = max(baseline_s[160] / 5 - SETUP_S, SETUP_S) / 60
    for seed in SEEDS:
        result = train(real=photos, out=output_directory / f"default-{seed}", minutes=minutes, seed=seed)
        iou = evaluate(result.out, test_photos).iou
        print(f"defaults in a fifth of the time: {result.seconds:.0f} s, {result.steps} steps, IoU {iou:.3f}")


def write_mosaic(photos, width, height, path):
    """Tile the first channel of the equally sized images in `photos` into one image, and return `path`."""
    tiles = [item.load().image[..., 0] for item in open_dataset(photos).items]
    row_count = math.ceil(height / tiles[0].shape[0])
    column_count = math.ceil(width / tiles[0].shape[1])
    grid = [
        [tiles[(row * column_count + column) % len(tiles)] for column in range(column_count)]
        for row in range(row_count)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.block(grid)[:height, :width])
    return path


@torch.inference_mode()
def write_baseline_mask(network, image_path):
    image = cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE)
    height, width = image.shape
    side = BASELINE_TILE_PX
    padded = torch.from_numpy(np.pad(image, [(0, -height % side), (0, -width % side)])).to(DEVICE) / 255
    tiles = padded.unfold(0, side, side).unfold(1, side, side)
    tile_logits = torch.cat([network(batch) for batch in tiles.reshape(-1, 1, side, side).split(16)])
    logits = tile_logits.reshape(tiles.shape).permute(0, 2, 1, 3).reshape(padded.shape)
    mask = logits[:height, :width].cpu().numpy() > 0
    cv2.imwrite(str(image_path.with_name("baseline-mask.png")), mask * np.uint8(255))


def write_segmenter_mask(segmenter, image_path):
    mask = segmenter.predict_mask(cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE)[..., None])
    cv2.imwrite(str(image_path.with_name("mask.png")), mask * np.uint8(255))


def benchmark_prediction(model, nested_model, test_photos, output_directory):
    image_path = write_mosaic(test_photos, 2448, 2048, output_directory / "mosaic.png")
    network = smp.UnetPlusPlus("efficientnet-b0", encoder_weights=None, in_channels=1).eval().to(DEVICE)
    baseline_s = measure_duration(partial(write_baseline_mask, network, image_path), repeat_count=3)
    print(f"baseline fp32 U-Net++: {baseline_s:.2f} s")
    cases = ("default", model, None), ("unet++", nested_model, None), ("unet++ level 2", nested_model, 2)
    for name, directory, prune in cases:
        segmenter = Segmenter.load(directory, prune=prune)
        repeat_count = 3 if name == "default" or DEVICE == "cuda" else 1
        seconds = measure_duration(partial(write_segmenter_mask, segmenter, image_path), repeat_count)
        iou = evaluate(directory, test_photos, prune=prune).iou
        print(f"{name}: {seconds:.2f} s, {baseline_s / seconds:.1f}×, IoU {iou:.3f}")
    run_prediction = partial(predict, Segmenter.load(model), image_path, out=output_directory / "predictions")
    print(f"default, with overlay and defect list: {measure_duration(run_prediction, repeat_count=2):.2f} s")


def measure_peak_memory_gb(*arguments):
    """Run a command, and return the peak memory of any child process so far. Call it in increasing order of size."""
    subprocess.run([sys.executable, "-m", "scratchforge", *map(str, arguments)], check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6


def benchmark_memory(model, test_photos, output_directory):
    image_path = write_mosaic(test_photos, 1024, 1024, output_directory / "tile.png")
    mask_path = output_directory / "tile-mask.png"
    cv2.imwrite(str(mask_path), np.pad(np.full((4, 1024), 255, np.uint8), [(510, 510), (0, 0)]))
    for image_count in (100, 1000):
        dataset = output_directory / f"dataset-{image_count}"
        for subdirectory, path in (("images", image_path), ("masks", mask_path)):
            (dataset / subdirectory).mkdir(parents=True)
            for index in range(image_count):
                shutil.copyfile(path, dataset / subdirectory / f"{index}.png")
        model_directory = output_directory / f"model-{image_count}"
        peak_gb = measure_peak_memory_gb("train", "--real", dataset, "--steps", 60, "--out", model_directory)
        print(f"training on {image_count} images of 1024²: {peak_gb:.2f} GB", flush=True)
    large_image_path = write_mosaic(test_photos, 10_000, 10_000, output_directory / "large.png")
    peak_gb = measure_peak_memory_gb("predict", model, large_image_path, "--out", output_directory / "large")
    print(f"predicting on 100 megapixels: {peak_gb:.2f} GB")


if __name__ == "__main__":
    benchmarks = {"train": benchmark_training, "predict": benchmark_prediction, "memory": benchmark_memory}
    benchmarks[sys.argv[1]](*map(Path, sys.argv[2:]))
