import cv2
import numpy as np
import pytest

from scratchforge.scenes import load_recipe
from scratchforge.scenes.lights import ENVIRONMENT_ROWS, LIGHT_CLASS_BY_RIG, RingLight

POLAR_ANGLES = (np.arange(ENVIRONMENT_ROWS) + 0.5) * np.pi / ENVIRONMENT_ROWS


@pytest.mark.parametrize("rig", LIGHT_CLASS_BY_RIG)
def test_matt_white_surface_has_unit_radiance(tmp_path, rig):
    cv2.imwrite(str(tmp_path / "room.hdr"), np.random.default_rng(0).random((16, 32, 3), np.float32))
    config = load_recipe(lights={"rigs": [rig], "hdri": tmp_path / "room.hdr"}).lights
    light = config.sample(np.random.default_rng(0))
    radiance_by_angle = light.compute_environment_map().mean(axis=(1, 2))
    integrand = radiance_by_angle * np.maximum(np.cos(POLAR_ANGLES), 0) * np.sin(POLAR_ANGLES)
    irradiance = 2 * np.pi * np.trapezoid(integrand, POLAR_ANGLES)
    assert light.name == rig
    assert irradiance / np.pi == pytest.approx(1, rel=0.01)


def test_ring_light_emits_from_its_angle():
    light = RingLight(angle_deg=30, spread_deg=4, bearing_deg=0, ambient=0, backdrop=0)
    radiance_by_angle = light.compute_environment_map().mean(axis=(1, 2))
    assert np.degrees(np.average(POLAR_ANGLES, weights=radiance_by_angle)) == pytest.approx(30, abs=0.3)
