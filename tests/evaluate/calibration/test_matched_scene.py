import numpy as np

from scratchforge.data import open_dataset
from scratchforge.evaluate.calibration.matched_scene import build_matched_scene
from scratchforge.evaluate.calibration.poses import Pose
from scratchforge.evaluate.calibration.references import Reference
from scratchforge.scenes import load_recipe, sample_scene


def test_registration_removes_pose_error(reference_renders, blade_settings):
    item = open_dataset(reference_renders).items[0]
    expected_scene = sample_scene(load_recipe(seed=1, **blade_settings), 0)
    expected_camera, vertices = expected_scene.camera, expected_scene.part.vertices
    offset_position_mm = expected_camera.position_mm + 2 * expected_camera.axes[1]
    pose = Pose.from_view(item.metadata["view"] | {"position_mm": offset_position_mm.tolist()}, reference_renders)
    actual_camera = build_matched_scene(Reference(item, load_recipe(**blade_settings), pose)).scene.camera
    assert np.abs(actual_camera.project_points(vertices) - expected_camera.project_points(vertices)).max() < 1
