"""Plots of the training loss and the validation IoU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scratchforge.runtime.plots import write_figure

_SMOOTHING_WINDOW_COUNT = 50  # The moving average of the loss spans 1/50 of the steps.


def save_training_curves(path: Path, losses: Sequence[float], ious: Sequence[tuple[int, float]] = ()) -> None:
    """Plot the smoothed loss of each step, and the (step, validation IoU) pairs `ious` if there are any."""
    window_size = max(1, len(losses) // _SMOOTHING_WINDOW_COUNT)
    smoothed_losses = np.convolve(losses, np.ones(window_size) / window_size, "valid")
    steps = np.arange(window_size, len(losses) + 1)
    with write_figure(path, size_in=(8 if ious else 5, 3)) as figure:
        axes = figure.subplots(1, 2 if ious else 1, squeeze=False)[0]
        axes[0].plot(steps, smoothed_losses)
        axes[0].set(xlabel="step", ylabel="training loss")
        if ious:
            axes[1].plot(*zip(*ious, strict=True), marker="o")
            axes[1].set(xlabel="step", ylabel="validation IoU", ylim=(0, 1), xlim=(0, None))
