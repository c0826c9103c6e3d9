import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.scenes import load_recipe, sample_scene


def test_sweep_changes_only_finish():
    sweep = {"roughness": [0.2, 0.6], "metallic": [0, 1]}
    recipe = load_recipe(finishes=["ground"], sweep=sweep, clean_share=0, size=128)
    base_scene, *variant_scenes, next_view_scene = (sample_scene(recipe, index) for index in range(5))
    assert len({scene.finish.name for scene in (base_scene, *variant_scenes)}) == 4
    for scene in variant_scenes:
        assert (scene.view, scene.rig, scene.surface_variation) == (
            base_scene.view,
            base_scene.rig,
            base_scene.surface_variation,
        )
        assert np.array_equal(scene.grooves[0].points_mm, base_scene.grooves[0].points_mm)
    assert next_view_scene.view != base_scene.view


def test_blade_shape_varies_between_samples():
    blade, other_blade = (sample_scene(load_recipe(), index).part for index in range(2))
    assert np.ptp(blade.vertices[:, 2]) != np.ptp(other_blade.vertices[:, 2])


@given(
    index=st.integers(0, 10_000),
    projection=st.sampled_from(["perspective", "telecentric"]),
    size=st.sampled_from(["160x64", "64x128"]),
)
def test_whole_part_view_spans_94_percent_of_frame(index, projection, size):
    scene = sample_scene(load_recipe(size=size, view={"whole_share": 1, "projection": projection}), index)
    relative_positions = (scene.camera.project_points(scene.part.vertices) + 0.5) / scene.camera.size
    assert np.abs(relative_positions - 0.5).max() == pytest.approx(0.47, abs=0.01)


@pytest.mark.parametrize("field_mm", [10, 40])
def test_groove_size_in_millimetres_is_independent_of_magnification(field_mm):
    grooves = {"width_mm": 0.3, "length_mm": 5, "depth_um": 12}
    recipe = load_recipe(part="plate", view={"field_mm": field_mm}, grooves=grooves, clean_share=0)
    groove = sample_scene(recipe, 0).grooves[0]
    length_mm = np.linalg.norm(np.diff(groove.points_mm, axis=0), axis=1).sum()
    assert groove.scratch.width_px * groove.mm_per_px == pytest.approx(0.3)
    assert length_mm == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("view", [{"whole_share": 1}, {"whole_share": 0, "projection": "telecentric"}])
def test_window_keeps_scale_and_is_centred_on_part(view, index):
    recipe = load_recipe(part="plate", size="1920x1080", view=view)
    frame_camera = sample_scene(recipe, index).camera
    window_scene = sample_scene(recipe.replace(view={"window_px": 128}), index)
    window_camera = window_scene.camera
    centre_hit = window_scene.part.cast_rays(*window_camera.generate_rays(window_camera.get_pixel_grid(1, 1)))
    assert window_camera.size == (128, 128)
    assert centre_hit.is_hit.all()
    expected_scale = frame_camera.compute_mm_per_px(centre_hit.points)
    assert window_camera.compute_mm_per_px(centre_hit.points) == pytest.approx(expected_scale, rel=1e-4)
    assert not np.allclose(window_camera.position_mm, frame_camera.position_mm)
