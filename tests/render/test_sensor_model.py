import numpy as np
import pytest

from scratchforge.render.sensor_model import compute_exposure_gain, encode_gamma, simulate_sensor
from scratchforge.scenes.sensor import SensorParameters

SENSOR = SensorParameters(
    level=100, gain=None, blur_px=0, vignette=0, full_well=2000, read_noise=0, mono=True, bits=16, seed=0
)


def test_shot_noise_variance_equals_mean_electron_count():
    image = simulate_sensor(np.full((200, 200, 3), 0.25, np.float32), SENSOR)
    electrons = (image / 65535) ** 2.2 * SENSOR.full_well
    assert (electrons.mean(), electrons.var()) == pytest.approx((500, 500), rel=0.04)


def test_auto_exposure_meters_only_part():
    part_mask = np.tri(32, dtype=bool)
    radiance = np.full((32, 32, 3), 5, np.float32)
    radiance[part_mask] = 0.02
    gain = compute_exposure_gain(radiance, part_mask, SENSOR)
    assert encode_gamma(gain * radiance)[part_mask].mean() == pytest.approx(SENSOR.level, rel=1e-3)
