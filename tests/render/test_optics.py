"""Renders compared with analytic geometry and with converged path tracing."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from trimesh.transformations import rotation_matrix, translation_matrix

from scratchforge.data.images import to_greyscale
from scratchforge.render.blender.settings import CyclesSettings
from scratchforge.render.generator import get_blender_session, render_radiance
from scratchforge.render.labels import compute_labels
from scratchforge.render.material_maps import build_material_maps
from scratchforge.render.renderers import QUALITIES, PathTracer
from scratchforge.render.sensor_model import encode_gamma, simulate_sensor
from scratchforge.scenes import Camera, Part, load_recipe, sample_scene
from scratchforge.scenes.cameras import Intrinsics, compute_camera_axes
from scratchforge.scenes.grooves import Groove, GrooveParameters
from scratchforge.scenes.lights import BarLight, DomeLight
from scratchforge.scenes.recipe import LabelConfig
from scratchforge.scenes.scene import compute_surface_axes
from scratchforge.textures import Finish, Scratch
from scratchforge.textures.defects.scratch import resample_path

UNIFORM_FINISH = Finish(name="uniform", colour=0.2, roughness=0.5, relief=0, mottle=0)
NOISELESS_SENSOR = {"blur_px": 0, "vignette": 0, "full_well": 1e7, "read_noise": 0, "level": 100}
PINHOLE_LENS = Intrinsics(fx=300, fy=300, cx=71.5, cy=54.5)
DISTORTED_LENS = Intrinsics(fx=300, fy=310, cx=70, cy=52, distortion=(-0.9, 0.4, 0.004, -0.003))
TILTED_LENS = DISTORTED_LENS.replace(distortion=(-0.5, 0.2, 0, 0, 0, 0, 0, 0, 0.1, 0, -0.1, 0, 0.1, -0.08))
CYLINDER_RADIUS_MM = 20.0
SHEET_TOP_MM = 0.15
COLOUR_ONLY_GROOVE = GrooveParameters(depth_um=0, contrast=70)
CONVERGED_SETTINGS = CyclesSettings(samples=256)


def create_part(mesh):
    return Part.from_mesh((mesh.vertices, mesh.faces), 60)


SHEET = create_part(trimesh.creation.box((60, 60, 2 * SHEET_TOP_MM)))
CYLINDER = create_part(
    trimesh.creation.cylinder(CYLINDER_RADIUS_MM, 60, 512, transform=rotation_matrix(np.pi / 2, (1, 0, 0)))
)


def create_scene(parameters, part=SHEET, z_mm=SHEET_TOP_MM, intrinsics=None, path_px=((-50.0, -25), (50, 25))):
    """Return a scene with one groove, 1.5 mm wide, through (0, 0, z_mm), viewed from 100 mm above the part."""
    recipe = load_recipe(part="plate", sensor=NOISELESS_SENSOR, blemishes={"dust": 0, "marks": 0, "stain": 0})
    camera_position = np.array([1.0, -2, abs(z_mm) + 100])
    camera_axes = compute_camera_axes(np.array([0, 0.02, -1]), 0)
    camera = Camera((144, 110), camera_position, camera_axes, 300, intrinsics=intrinsics)
    scratch = Scratch(resample_path(np.array(path_px)), width_px=6, contrast=60)
    surface_axes = compute_surface_axes(np.array([0, 0, np.sign(z_mm)]), np.array([1.0, 0, 0]))
    groove = Groove.project_onto_part(scratch, parameters, part, np.array([0, 0, z_mm]), surface_axes, mm_per_px=0.25)
    light = DomeLight(angle_deg=45, spread_deg=45, bearing_deg=0, ambient=0.5, backdrop=0.1)
    return replace(
        sample_scene(recipe, 0), part=part, camera=camera, finish=UNIFORM_FINISH, grooves=[groove], rig=light
    )


def render_labelled_image(scene, renderer=QUALITIES["default"], policy="visible"):
    radiance, _ = render_radiance(scene, renderer)
    return compute_labels(scene, simulate_sensor(radiance, scene.sensor), LabelConfig(policy=policy))


def compute_psnr(actual, expected):
    return 10 * np.log10(255**2 / np.square(encode_gamma(actual) - encode_gamma(expected)).mean())


def project_groove_lines(camera, part, columns):
    """Return the rows of the groove's upper edge, centre and lower edge at `columns`, from OpenCV's projection."""
    x = np.linspace(-12.5, 12.5, 2000)
    z = np.full_like(x, SHEET_TOP_MM) if part is SHEET else np.sqrt(CYLINDER_RADIUS_MM**2 - x**2)
    centre_line = np.column_stack([x, -x / 2, z])
    normals = np.array([0, 0, 1]) if part is SHEET else centre_line * [1, 0, 1] / CYLINDER_RADIUS_MM
    lateral_directions = trimesh.util.unitize(np.cross(normals, np.gradient(centre_line, axis=0)))
    rotation, _ = cv2.Rodrigues(camera.axes)
    translation = -camera.axes @ camera.position_mm
    opencv_intrinsics = (camera.intrinsics or PINHOLE_LENS).to_opencv()
    projected_rows = []
    for offset_mm in (0.75, 0, -0.75):
        pixels, _ = cv2.projectPoints(
            centre_line + offset_mm * lateral_directions, rotation, translation, *opencv_intrinsics
        )
        projected_rows.append(np.interp(columns, *pixels[:, 0].T))
    return projected_rows


@pytest.mark.parametrize("intrinsics", [None, DISTORTED_LENS, TILTED_LENS], ids=["pinhole", "distorted", "tilted"])
@pytest.mark.parametrize(
    ("part", "z_mm"), [(SHEET, SHEET_TOP_MM), (CYLINDER, CYLINDER_RADIUS_MM)], ids=["sheet", "cylinder"]
)
def test_mask_and_image_match_analytic_projection(part, z_mm, intrinsics):
    scene = create_scene(COLOUR_ONLY_GROOVE, part, z_mm, intrinsics)
    # The path tracer makes the image independent of the rays that produce the mask.
    (image, mask, _), _ = render_labelled_image(scene, PathTracer(CyclesSettings(samples=32)), "geometric")
    columns = np.arange(45, 95)
    upper_edge, centre_line, lower_edge = project_groove_lines(scene.camera, part, columns)

    first_rows = mask[:, columns].argmax(axis=0)
    last_rows = len(mask) - 1 - mask[::-1, columns].argmax(axis=0)
    assert np.abs(first_rows - 0.5 - upper_edge).max() <= 0.52
    assert np.abs(last_rows + 0.5 - lower_edge).max() <= 0.52

    rows = np.arange(len(mask))[:, None]
    intensities = to_greyscale(image)[:, columns]
    weights = np.maximum(intensities - np.median(intensities, axis=0) - 8, 0) * (np.abs(rows - centre_line) < 5)
    centroid_rows = (weights * rows).sum(axis=0) / weights.sum(axis=0)
    assert np.abs(centroid_rows - centre_line).max() < 0.5


def test_groove_on_back_of_thin_sheet_is_not_rendered_or_labelled():
    scene = create_scene(GrooveParameters(depth_um=80, contrast=70), z_mm=-SHEET_TOP_MM)
    (image, mask, ignore), records = render_labelled_image(scene)
    assert (mask.any(), ignore.any(), records) == (False, False, [])
    assert to_greyscale(image).std() < 3


def test_occluded_section_of_groove_is_not_labelled():
    base = trimesh.creation.box((60, 60, 1), translation_matrix((0, 0, -10)))
    occluder = trimesh.creation.box((6, 60, 1), translation_matrix((0, 0, 10)))
    scene = create_scene(COLOUR_ONLY_GROOVE)
    groove_on_base = replace(scene.grooves[0], points_mm=scene.grooves[0].points_mm - [0, 0, 9.65])
    scene = replace(scene, part=create_part(base + occluder), grooves=[groove_on_base])
    labelled_image, _ = render_labelled_image(scene, policy="geometric")
    is_column_labelled = labelled_image.mask.any(axis=0)
    assert is_column_labelled[45:56].all()
    assert not is_column_labelled[60:77].any()


def test_invisible_groove_is_in_ignore_mask():
    scene = create_scene(GrooveParameters(depth_um=0))
    (image, mask, ignore), (record,) = render_labelled_image(scene)
    geometric_labels, _ = compute_labels(scene, image, LabelConfig(policy="geometric"))
    assert (mask.any(), record["visible_share"]) == (False, 0)
    assert geometric_labels.mask.any()
    assert ignore[geometric_labels.mask].all()


def test_visible_groove_has_full_mask_and_requested_contrast():
    scene = create_scene(GrooveParameters(depth_um=0, contrast=40))
    (image, mask, _), (record,) = render_labelled_image(scene)
    geometric_labels, _ = compute_labels(scene, image, LabelConfig(policy="geometric"))
    widened_labels, _ = compute_labels(scene, image, LabelConfig(policy="widened"))
    assert np.array_equal(mask, geometric_labels.mask)
    assert record["contrast"] == pytest.approx(40, rel=0.25)
    assert widened_labels.mask.sum() > 1.5 * mask.sum()


@pytest.mark.parametrize(("bearing_deg", "bright_column", "dark_column"), [(0, 67, 70), (180, 70, 67)])
@pytest.mark.parametrize(
    "renderer", [QUALITIES["default"], PathTracer(CyclesSettings(samples=16))], ids=["hybrid", "path tracer"]
)
def test_groove_wall_facing_light_is_brighter(renderer, bearing_deg, bright_column, dark_column):
    scene = create_scene(GrooveParameters(depth_um=120), path_px=((0.0, -60), (0, 60)))
    light = BarLight(angle_deg=40, spread_deg=8, bearing_deg=bearing_deg, ambient=0.05, backdrop=0.1)
    labelled_image, _ = render_labelled_image(replace(scene, rig=light), renderer)
    column_means = to_greyscale(labelled_image.image)[30:70].mean(axis=0)
    assert column_means[bright_column] - column_means[dark_column] > 25


@pytest.mark.parametrize(("part", "index"), [("blade", 0), ("blade", 2), ("plate", 5), ("facet", 0)])
def test_default_quality_matches_converged_path_tracing(part, index):
    scene = sample_scene(load_recipe(part=part, size="66x51", clean_share=0, sensor={"gain": 0.7}), index)
    actual, _ = render_radiance(scene, QUALITIES["default"])
    expected, _ = render_radiance(scene, PathTracer(CONVERGED_SETTINGS))
    assert compute_psnr(actual, expected) > 35


def test_unsupported_scene_is_path_traced():
    class NearDomeLight(DomeLight):
        is_distant = False

    scene = sample_scene(load_recipe(size=32), 0)
    scene = replace(scene, rig=NearDomeLight(angle_deg=45, spread_deg=40, bearing_deg=0, ambient=0.1, backdrop=0.1))
    actual, _ = render_radiance(scene, QUALITIES["draft"])
    expected, _ = render_radiance(scene, QUALITIES["reference"])
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("projection", ["perspective", "telecentric"])
def test_render_pixels_matches_render_frame(projection):
    scene = sample_scene(load_recipe(size="48x33", view={"projection": projection, "whole_share": 1}), 1)
    session = get_blender_session("cpu")
    session.load_scene(scene, build_material_maps(scene))
    rows, columns = np.indices((33, 48)).reshape(2, -1)[:, ::3]
    actual = session.render_pixels(rows, columns, CONVERGED_SETTINGS)
    expected = session.render_frame(CONVERGED_SETTINGS)[rows, columns]
    assert compute_psnr(actual, expected) > 42


def test_sampling_does_not_depend_on_labels():
    invisible_grooves = {"depth_ratio": 0, "roughness": 0, "colour": 0}
    scene = sample_scene(load_recipe(size=96, clean_share=0, grooves=invisible_grooves), 0)
    radiance_with_grooves, _ = render_radiance(scene, QUALITIES["default"])
    radiance_without_grooves, _ = render_radiance(replace(scene, grooves=[]), QUALITIES["default"])
    assert scene.grooves
    assert np.array_equal(radiance_with_grooves, radiance_without_grooves)


def test_mixed_winding_does_not_change_render(tmp_path):
    sphere = trimesh.creation.icosphere(3, radius=20)
    should_reverse = np.random.default_rng(0).random(len(sphere.faces)) < 0.3
    mixed_faces = np.where(should_reverse[:, None], sphere.faces[:, ::-1], sphere.faces)
    sphere.export(tmp_path / "consistent.stl")
    trimesh.Trimesh(sphere.vertices, mixed_faces).export(tmp_path / "mixed.stl")
    expected, actual = (
        render_radiance(sample_scene(load_recipe(part=tmp_path / name, size=64), 0), QUALITIES["default"])[0]
        for name in ("consistent.stl", "mixed.stl")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_backdrop_image_tints_only_background(tmp_path):
    cv2.imwrite(str(tmp_path / "green.png"), np.full((30, 50, 3), (40, 200, 40), np.uint8))
    scene = sample_scene(load_recipe(size=64, view={"whole_share": 1}, lights={"backdrop_images": tmp_path}), 0)
    radiance, part_mask = render_radiance(scene, QUALITIES["draft"])
    background_red, background_green, _ = radiance[~part_mask].sum(axis=0)
    part_red, part_green, _ = radiance[part_mask].sum(axis=0)
    assert background_green > 10 * background_red
    assert part_green == pytest.approx(part_red, rel=0.2)
