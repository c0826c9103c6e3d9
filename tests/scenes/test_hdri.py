import cv2
import numpy as np
import OpenEXR
import pytest

from scratchforge import InputError
from scratchforge.scenes import hdri
from scratchforge.scenes.hdri import read_hdri

ROW_COUNT = 8


@pytest.fixture
def radiance():
    return np.random.default_rng(0).uniform(1, 4, (ROW_COUNT, 2 * ROW_COUNT, 3)).astype(np.float32)


def write_exr(path, pixels, channel_names="RGB", compression=OpenEXR.ZIP_COMPRESSION):
    channels = {name: pixels[..., index % 3].copy() for index, name in enumerate(channel_names)}
    OpenEXR.File({"compression": compression}, channels).write(str(path))
    return path


def test_radiance_hdr_is_read_as_rgb(tmp_path, radiance):
    cv2.imwrite(str(tmp_path / "room.hdr"), radiance[..., ::-1])
    np.testing.assert_allclose(read_hdri(tmp_path / "room.hdr", ROW_COUNT), radiance, rtol=0.02)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("compression", [OpenEXR.ZIP_COMPRESSION, OpenEXR.PIZ_COMPRESSION], ids=["zip", "piz"])
@pytest.mark.parametrize("channel_names", ["RGB", "RGBA", [f"ViewLayer.Combined.{name}" for name in "RGBA"]])
def test_exr_is_read_as_rgb(tmp_path, radiance, dtype, compression, channel_names):
    path = write_exr(tmp_path / "room.exr", radiance.astype(dtype), channel_names, compression)
    np.testing.assert_array_equal(read_hdri(path, ROW_COUNT), radiance.astype(dtype))


def test_luminance_exr_is_read_as_grey(tmp_path, radiance):
    path = write_exr(tmp_path / "room.exr", radiance, "Y")
    np.testing.assert_array_equal(read_hdri(path, ROW_COUNT), radiance[..., [0, 0, 0]])


def test_non_finite_and_negative_values_are_clamped(tmp_path, radiance):
    radiance[0, 0] = np.inf, np.nan, -1
    path = write_exr(tmp_path / "sun.exr", radiance.astype(np.float16))
    assert read_hdri(path, ROW_COUNT)[0, 0].tolist() == [65504, 0, 0]


def test_exr_without_colour_channels_is_rejected(tmp_path, radiance):
    with pytest.raises(InputError, match=r"depth\.exr: expected one RGB layer .* got Z"):
        read_hdri(write_exr(tmp_path / "depth.exr", radiance, "Z"), ROW_COUNT)


@pytest.mark.parametrize("byte_count", [0, 40, -100])
def test_truncated_exr_is_rejected(tmp_path, radiance, byte_count):
    path = write_exr(tmp_path / "room.exr", radiance)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"room\.exr: .*(truncated|not a readable)"):
        read_hdri(path, ROW_COUNT)


def test_oversized_exr_is_rejected(tmp_path, radiance, monkeypatch):
    monkeypatch.setattr(hdri, "MAX_PIXEL_COUNT", 100)
    with pytest.raises(InputError, match="16×8 px exceed the limit"):
        read_hdri(write_exr(tmp_path / "room.exr", radiance), ROW_COUNT)


def test_black_upper_hemisphere_is_rejected(tmp_path, radiance):
    radiance[: ROW_COUNT // 2] = 0
    with pytest.raises(InputError, match="upper hemisphere is black"):
        read_hdri(write_exr(tmp_path / "room.exr", radiance), ROW_COUNT)
