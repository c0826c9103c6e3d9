import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.evaluate.calibration.poses import Pose, read_poses
from scratchforge.scenes import load_recipe, sample_scene

VERTEX_STRIDE = 611


@pytest.fixture(scope="module")
def recipe(blade_settings):
    return load_recipe(seed=1, **blade_settings)


def list_correspondences(scene):
    points_mm = scene.part.vertices[::VERTEX_STRIDE].astype(float)
    mesh_points = points_mm / scene.part.mm_per_file_unit + scene.part.file_centre
    return np.hstack([scene.camera.project_points(points_mm), mesh_points])


def test_point_correspondences_recover_camera_position(recipe, tmp_path):
    scene = sample_scene(recipe, 0)
    pose = Pose.parse({"points": list_correspondences(scene).tolist()})
    camera = pose.create_camera(recipe.view, scene.part, recipe.size, tmp_path / "a.png")
    np.testing.assert_allclose(camera.position_mm, scene.camera.position_mm, atol=0.05)


def test_outlier_correspondence_is_rejected(recipe, tmp_path):
    scene = sample_scene(recipe, 0)
    correspondences = list_correspondences(scene)
    correspondences[0, 0] += 30
    pose = Pose.parse({"points": correspondences.tolist()})
    with pytest.raises(InputError, match=r"a\.png: .* reprojection error"):
        pose.create_camera(recipe.view, scene.part, recipe.size, tmp_path / "a.png")


def test_entry_that_is_not_an_object_is_rejected(tmp_path):
    (tmp_path / "views.json").write_text('{"left": [1, 2, 3]}')
    with pytest.raises(InputError, match="left must be an object"):
        read_poses(tmp_path)
