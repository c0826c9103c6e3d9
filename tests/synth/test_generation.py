import json
import subprocess
import sys

import cv2
import pytest

from scratchforge import InputError, synth
from scratchforge.cli import run_command
from scratchforge.data import open_dataset
from scratchforge.data.dataset import open_backgrounds
from scratchforge.data.export import export_dataset
from scratchforge.data.images import hash_image
from scratchforge.data.leaks import require_disjoint
from scratchforge.textures import ScratchStatistics


@pytest.fixture(scope="module")
def transplant_sources(make_photos):
    return {"backgrounds": make_photos(2, contrast=0, seed=30), "donors": make_photos(2, seed=31)}


@pytest.fixture(scope="module")
def transplant_dataset(transplant_sources, tmp_path_factory):
    directory = tmp_path_factory.mktemp("transplant")
    synth.generate(out=directory, method="transplant", count=3, size=64, clean_share=0, workers=1, **transplant_sources)
    return directory


@pytest.fixture
def capture_job(monkeypatch):
    """Make `synth.generate` return the keyword arguments of its generation job without running it."""
    monkeypatch.setattr("scratchforge.synth.generation.generate_dataset", lambda *_, **arguments: arguments)


def test_resume_regenerates_missing_sample_and_extends_dataset(diffusion, tmp_path):
    options = {"out": tmp_path, "size": 48, "workers": 1, "profile": "flat"}
    synth.generate(diffusion, count=12, **options)
    image_path = tmp_path / "images/0000003.png"
    expected_bytes = image_path.read_bytes()
    image_path.unlink()
    assert synth.generate(diffusion, count=13, **options).made == 2
    assert image_path.read_bytes() == expected_bytes
    assert {bool(item.metadata["scratches"]) for item in open_dataset(tmp_path).items} == {True, False}


def test_resume_rejects_changed_profile(transplant_dataset, transplant_sources):
    with pytest.raises(InputError, match="profile was gaussian, now flat"):
        synth.generate(
            out=transplant_dataset, method="transplant", size=64, clean_share=0, profile="flat", **transplant_sources
        )


def test_command_darkens_photographs_without_model(colour_backgrounds, tmp_path, capsys):
    arguments = ["synth", "generate", "--method", "darken", "--backgrounds", str(colour_backgrounds), "--size", "48"]
    assert not run_command([*arguments, "--count", "2", "--workers", "1", "--out", str(tmp_path), "--json"])
    assert json.loads(capsys.readouterr().out)["made"] == 2
    assert [item.load().image.shape for item in open_dataset(tmp_path).items] == [(48, 48, 3)] * 2


def test_model_free_method_does_not_import_torch(grey_backgrounds):
    script = (
        "import sys; from scratchforge import synth;"
        "settings = synth.GenerateSettings(method='darken', size=48, backgrounds=sys.argv[1]);"
        "synth.SynthesisGenerator(settings).generate(0);"
        "print(sorted({'torch', 'diffusers'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, grey_backgrounds], text=True).strip() == "[]"


def test_model_free_dataset_resumes_despite_stored_model_hash(grey_backgrounds, tmp_path):
    options = {"out": tmp_path, "method": "darken", "backgrounds": grey_backgrounds, "size": 48, "workers": 1}
    synth.generate(count=1, **options)
    manifest_path = tmp_path / "dataset.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"inputs": "1517da3d56ebba6a"}))
    assert synth.generate(count=1, **options).count == 1


def test_resume_rejects_grey_samples_of_colour_backgrounds(colour_backgrounds, tmp_path):
    options = {"out": tmp_path, "method": "darken", "backgrounds": colour_backgrounds, "size": 48, "workers": 1}
    synth.generate(count=1, **options)
    image_path = str(tmp_path / "images/0000000.png")
    cv2.imwrite(image_path, cv2.imread(image_path, cv2.IMREAD_GRAYSCALE))
    with pytest.raises(InputError, match=r"samples have 1 channel\(s\), and the backgrounds have 3"):
        synth.generate(count=2, **options)


@pytest.mark.usefixtures("capture_job")
@pytest.mark.parametrize(("method", "expected_device"), [("mean-shift", "gpu"), ("darken", "cpu")])
def test_job_requests_gpu_only_if_model_runs(diffusion, grey_backgrounds, tmp_path, method, expected_device):
    job = synth.generate(diffusion, out=tmp_path, method=method, backgrounds=grey_backgrounds, size=48, device="gpu")
    assert job["execution"].device == expected_device


@pytest.mark.usefixtures("capture_job")
def test_scratches_argument_accepts_object_mapping_and_file(diffusion, tmp_path):
    path = tmp_path / "scratches.toml"
    path.write_text("width_px = [4, 5]")
    for scratches in (ScratchStatistics(width_px=(4, 5)), {"width_px": [4, 5]}, path):
        job = synth.generate(diffusion, out=tmp_path / "out", scratches=scratches, profile="flat")
        assert job["settings"].scratches == ScratchStatistics(width_px=(4, 5), profile="flat")


def test_manifest_lists_hashes_of_backgrounds_and_donors(transplant_dataset, transplant_sources):
    items = [item for directory in transplant_sources.values() for item in open_dataset(directory).items]
    expected_hashes = [hash_image(item.load().image) for item in items]
    assert open_dataset(transplant_dataset).description["backgrounds"] == expected_hashes


@pytest.mark.parametrize("role", ["backgrounds", "donors"])
def test_leak_check_rejects_recompressed_source_photograph(transplant_dataset, transplant_sources, tmp_path, role):
    image = cv2.imread(str(transplant_sources[role] / "images/0.png"), cv2.IMREAD_GRAYSCALE)
    cv2.imwrite(str(tmp_path / "copy.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 90])
    with pytest.raises(InputError, match=r"copy\.jpg: is a resized or recompressed copy of a background or donor"):
        require_disjoint(open_backgrounds(tmp_path).items, [], [open_dataset(transplant_dataset)])


def test_leak_check_accepts_unrelated_photographs(transplant_dataset, holdout_photos):
    assert require_disjoint(open_dataset(holdout_photos).items, [], [open_dataset(transplant_dataset)]) is None


@pytest.mark.usefixtures("capture_job")
def test_dataset_inherits_signatures_of_model_training_images(diffusion, tmp_path):
    expected_signatures = json.loads((diffusion / "scratchforge.json").read_text())["signatures"]
    assert len(expected_signatures) == 4
    assert synth.generate(diffusion, out=tmp_path)["manifest_fields"]["signatures"] == expected_signatures


def test_sources_of_exported_backgrounds_are_inherited(transplant_dataset, transplant_sources, tmp_path):
    export_directory = tmp_path / "export"
    export_dataset(transplant_dataset, format="coco", out=export_directory)
    synth.generate(out=tmp_path / "samples", method="darken", backgrounds=export_directory, count=1, size=32, workers=1)
    donor_items = open_dataset(transplant_sources["donors"]).items
    with pytest.raises(InputError, match="has the same pixels as a background or donor"):
        require_disjoint(donor_items, [], [open_dataset(tmp_path / "samples")])
