"""Compare the default quality with the fastest plain Cycles settings that reach the same minimum PSNR.

    python -m benchmarks.render_speed MESH_DIRECTORY [CASE ...] [--blenderproc]

MESH_DIRECTORY contains blade.stl and machined_block.stl. Each case runs in its own single-threaded worker, with all
cores busy as in a generation job. A duration covers scene sampling, rendering, labelling and writing the files.
"""

import argparse
import hashlib
import itertools
import json
import tempfile
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scratchforge.data.images import encode_image
from scratchforge.render.blender.settings import CyclesSettings
from scratchforge.render.generator import RenderGenerator, get_blender_session
from scratchforge.render.material_maps import build_material_maps
from scratchforge.render.renderers import QUALITIES, PathTracer, Renderer
from scratchforge.render.sensor_model import compute_exposure_gain, encode_gamma
from scratchforge.runtime.files import read_document, write_bytes, write_document
from scratchforge.runtime.process_pool import ProcessPool
from scratchforge.runtime.resources import get_core_count
from scratchforge.scenes import load_recipe, sample_scene

MIN_PSNR_DB = np.array([37, 33])  # PSNR over the whole frame, then over the scratch pixels.
SAMPLE_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
NOISE_THRESHOLDS = tuple(0.6 / 1.35**step for step in range(16))
# Approximate effect of moving to the next sample count or noise threshold.
PSNR_GAIN_PER_STEP_DB = 1.5
TIME_FACTOR_PER_SAMPLE_STEP = 1.35
TIME_FACTOR_PER_THRESHOLD_STEP = 1.2
FIRST_ADAPTIVE_CHECK_SAMPLES = 16
# The high-quality denoiser adds less than 1 dB, so it is tested only on fast settings with a smaller PSNR deficit.
MAX_HIGH_DENOISER_GAIN_DB = 1
MAX_HIGH_DENOISER_TIME_FRACTION = 0.7

CACHE_DIRECTORY = Path("runs/converged")
FRAME_PIXEL_COUNT = 12_000
SCRATCH_PIXEL_COUNT = 2_000
CONVERGED_SETTINGS = CyclesSettings(samples=1024, seed=999)
BLENDERPROC_SETTINGS = CyclesSettings(1024, "HIGH", noise_threshold=0.01, denoising_prefilter="ACCURATE")


class CaseConfig(NamedTuple):
    name: str
    recipe_overrides: dict
    min_scratch_fraction: float = 0.01


class Measurement(NamedTuple):
    seconds: float
    psnr_db: np.ndarray  # PSNR over the whole frame, then over the scratch pixels.

    @property
    def psnr_deficit_db(self):
        """The maximum of `MIN_PSNR_DB - psnr_db`. The measurement passes if this is not positive."""
        return float((MIN_PSNR_DB - self.psnr_db).max())

    def to_row(self):
        return [round(self.seconds, 2), *self.psnr_db.astype(float).round(1).tolist()]


def list_cases(mesh_directory):
    blade_path = Path(mesh_directory, "blade.stl").resolve()
    block_path = Path(mesh_directory, "machined_block.stl").resolve()
    cases = [CaseConfig("blade-1024", {"part": blade_path, "finishes": ["brushed"], "size": 1024})]
    for part_name, part in (("block", block_path), ("blade", blade_path)):
        for seed, finish in enumerate(("brushed", "polished", "blasted")):
            cases.append(CaseConfig(f"{part_name}-{finish}", {"part": part, "finishes": [finish], "seed": seed}))
    dense_scratches = {"count": (8, 10), "width_px": (8, 20), "length_share": (0.6, 0.9)}
    cases.append(
        CaseConfig("blade-dense", {"part": blade_path, "finishes": ["brushed"], "scratches": dense_scratches}, 0.1)
    )
    return [*cases, CaseConfig("plate", {"part": "plate"}), CaseConfig("facet", {"part": "facet"})]


@dataclass
class RecordingRenderer:
    """A `Renderer` that keeps each radiance image that the wrapped renderer returns."""

    renderer: Renderer
    outputs: list = field(default_factory=list)

    def supports_scene(self, scene):
        return self.renderer.supports_scene(scene)

    def compute_radiance(self, session, scene, maps):
        self.outputs.append(self.renderer.compute_radiance(session, scene, maps))
        return self.outputs[-1].copy()


class BenchmarkCase:
    """The first frame of a recipe that has enough scratch pixels, with converged radiance for a sample of pixels."""

    def __init__(self, config):
        self.recipe = load_recipe(labels={"policy": "geometric"}, **config.recipe_overrides)
        draft_generator = RenderGenerator(self.recipe, QUALITIES["draft"])
        for index in itertools.count():
            mask = draft_generator.generate(index).labelled.mask
            if mask.mean() >= config.min_scratch_fraction:
                break
        self.index = index
        self.scene = sample_scene(self.recipe, index)
        self.scratch_fraction = float(mask.mean())

        rng = np.random.default_rng(0)
        frame_pixels = rng.choice(mask.size, FRAME_PIXEL_COUNT, replace=False)
        scratch_pixels = rng.permutation(np.flatnonzero(mask))[:SCRATCH_PIXEL_COUNT]
        self.pixels = np.divmod(np.concatenate([frame_pixels, scratch_pixels]), mask.shape[1])

        maps = build_material_maps(self.scene)
        hashed_arrays = (
            maps.normal_roughness,
            maps.colour_metallic,
            self.scene.rig.compute_environment_map(),
            *self.pixels,
        )
        input_hash = hashlib.sha256(b"".join(array.tobytes() for array in hashed_arrays)).hexdigest()[:16]
        self.cache_path = CACHE_DIRECTORY / f"{input_hash}.npy"
        if not self.cache_path.exists():
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            np.save(self.cache_path, self.render_scored_pixels(CONVERGED_SETTINGS))
        converged_radiance = np.load(self.cache_path)
        part_mask = maps.part_mask[self.pixels][:FRAME_PIXEL_COUNT, None]
        self.gain = compute_exposure_gain(converged_radiance[:FRAME_PIXEL_COUNT, None], part_mask, self.scene.sensor)
        self.expected_intensities = encode_gamma(self.gain * converged_radiance)

    def render_scored_pixels(self, settings):
        """Path-trace `pixels` in the Blender session, which still holds this case's scene."""
        return get_blender_session("cpu").render_pixels(*self.pixels, settings)

    def compute_psnr(self, radiance):
        """Return the PSNR over the frame and over scratches, given the `radiance` of `pixels`."""
        squared_errors = np.square(encode_gamma(self.gain * radiance) - self.expected_intensities)
        mean_errors = [squared_errors[:FRAME_PIXEL_COUNT].mean(), squared_errors[FRAME_PIXEL_COUNT:].mean()]
        return 10 * np.log10(255**2 / np.array(mean_errors))

    def measure_renderer(self, renderer):
        """Generate and write the sample with `renderer`, and return the duration and the PSNR."""
        recorder = RecordingRenderer(renderer)
        start_time = time.perf_counter()
        labelled_image = RenderGenerator(self.recipe, recorder).generate(self.index).labelled
        write_bytes(Path(tempfile.gettempdir(), "image.png"), encode_image(labelled_image.image))
        write_bytes(Path(tempfile.gettempdir(), "mask.png"), encode_image(labelled_image.mask))
        seconds = time.perf_counter() - start_time
        return Measurement(seconds, self.compute_psnr(recorder.outputs[0][self.pixels]))


class BaselineSearch:
    """Searches for the fastest plain Cycles settings that reach `MIN_PSNR_DB` on one case."""

    def __init__(self, case):
        self.case = case
        self.measurements = {}

    @property
    def fastest_settings(self):
        """The fastest measured settings that reach `MIN_PSNR_DB`, or None if no settings reach it."""
        passing_settings = [settings for settings, result in self.measurements.items() if result.psnr_deficit_db <= 0]
        return min(passing_settings, key=lambda settings: self.measurements[settings].seconds, default=None)

    @property
    def fastest_seconds(self):
        return self.measurements[self.fastest_settings].seconds if self.fastest_settings else np.inf

    def search_settings(self):
        """Measure fixed sample counts without denoising, then with each denoiser, and then adaptive sampling."""
        sample_counts = SAMPLE_COUNTS[self._find_plain_sample_index() :]
        self._search_candidates([CyclesSettings(samples) for samples in sample_counts], 0, TIME_FACTOR_PER_SAMPLE_STEP)
        for prefilter in ("NONE", "FAST"):  # The optimal prefilter depends on the finish's roughness.
            candidates = [
                CyclesSettings(samples, "BALANCED", denoising_prefilter=prefilter) for samples in SAMPLE_COUNTS
            ]
            start_index = max(0, SAMPLE_COUNTS.index(self.fastest_settings.samples) - 2)
            self._search_candidates(candidates, start_index, TIME_FACTOR_PER_SAMPLE_STEP)
        for settings, result in list(self.measurements.items()):
            has_small_psnr_deficit = 0 < result.psnr_deficit_db < MAX_HIGH_DENOISER_GAIN_DB
            is_fast = result.seconds < MAX_HIGH_DENOISER_TIME_FRACTION * self.fastest_seconds
            if settings.denoising_quality and has_small_psnr_deficit and is_fast:
                self._search_candidates([replace(settings, denoising_quality="HIGH")], 0, 1)
        if self.fastest_settings.samples > FIRST_ADAPTIVE_CHECK_SAMPLES:
            max_samples = min(SAMPLE_COUNTS[-1], 2 * self.fastest_settings.samples)
            candidates = [
                replace(self.fastest_settings, samples=max_samples, noise_threshold=threshold)
                for threshold in NOISE_THRESHOLDS
            ]
            self._search_candidates(candidates, len(candidates) // 2, TIME_FACTOR_PER_THRESHOLD_STEP)

    def _find_plain_sample_index(self):
        """Return the index of the lowest sample count that passes without denoising or adaptive sampling.

        Pixels are independent in that mode, so only the scored pixels are rendered.
        """
        for index, samples in enumerate(SAMPLE_COUNTS):
            psnr_db = self.case.compute_psnr(self.case.render_scored_pixels(CyclesSettings(samples)))
            if (psnr_db >= MIN_PSNR_DB).all():
                return index
        return len(SAMPLE_COUNTS) - 1

    def _search_candidates(self, candidates, index, time_factor_per_step):
        """Search `candidates` from `index` for the first to reach `MIN_PSNR_DB` within `fastest_seconds`."""
        last_failing_index = -1
        first_passing_index = len(candidates)
        while last_failing_index < index < first_passing_index:
            result = self.case.measure_renderer(PathTracer(candidates[index]))
            self.measurements[candidates[index]] = result
            step_count = int(np.ceil(result.psnr_deficit_db / PSNR_GAIN_PER_STEP_DB))
            if result.psnr_deficit_db <= 0:
                first_passing_index = index
            elif result.seconds * time_factor_per_step ** max(1, step_count - 1) > self.fastest_seconds:
                return
            else:
                last_failing_index = index
            index = max(last_failing_index + 1, min(index + step_count, first_passing_index - 1))


def find_baseline_settings(case):
    """Return the result of `BaselineSearch`, which is cached next to the converged pixels."""
    path = case.cache_path.with_suffix(".search.json")
    if not path.exists():
        search = BaselineSearch(case)
        search.search_settings()
        trials = [[asdict(settings), *result.to_row()] for settings, result in search.measurements.items()]
        write_document(path, {"best": asdict(search.fastest_settings), "trials": trials})
    return CyclesSettings(**read_document(path)["best"])


def compare_with_baseline(config):
    """Time the baseline between runs of the default quality, so that both run under the same CPU load."""
    case = BenchmarkCase(config)
    baseline_settings = find_baseline_settings(case)
    case.measure_renderer(QUALITIES["default"])  # The warm-up run is discarded.
    default_runs = [case.measure_renderer(QUALITIES["default"]) for _ in range(2)]
    baseline_measurement = case.measure_renderer(PathTracer(baseline_settings))
    default_runs.append(case.measure_renderer(QUALITIES["default"]))
    default_measurement = Measurement(float(np.median([run.seconds for run in default_runs])), default_runs[0].psnr_db)
    return {
        "case": config.name,
        "rig": case.scene.rig.name,
        "scratch_fraction": round(case.scratch_fraction, 3),
        "default": default_measurement.to_row(),
        "draft": case.measure_renderer(QUALITIES["draft"]).to_row(),
        "baseline": baseline_measurement.to_row(),
        "baseline_settings": str(baseline_settings),
        "speedup": round(baseline_measurement.seconds / default_measurement.seconds, 1),
    }


def compare_with_blenderproc(config):
    """Time the default quality against Cycles with BlenderProc's default sampling and bounce settings."""
    case = BenchmarkCase(config)
    case.measure_renderer(QUALITIES["default"])  # The warm-up run is discarded.
    default_measurement = case.measure_renderer(QUALITIES["default"])
    cycles = get_blender_session("cpu").blender_scene.cycles
    original_bounces = cycles.glossy_bounces, cycles.diffuse_bounces
    cycles.glossy_bounces, cycles.diffuse_bounces = 0, 3
    blenderproc_measurement = case.measure_renderer(PathTracer(BLENDERPROC_SETTINGS))
    cycles.glossy_bounces, cycles.diffuse_bounces = original_bounces
    return {
        "case": config.name,
        "default": default_measurement.to_row(),
        "blenderproc": blenderproc_measurement.to_row(),
        "speedup": round(blenderproc_measurement.seconds / default_measurement.seconds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh_directory")
    parser.add_argument("case_names", nargs="*")
    parser.add_argument("--blenderproc", action="store_true")
    arguments = parser.parse_intermixed_args()
    cases = list_cases(arguments.mesh_directory)
    selected_cases = [case for case in cases if case.name in arguments.case_names or not arguments.case_names]
    compare_case = compare_with_blenderproc if arguments.blenderproc else compare_with_baseline
    with ProcessPool(get_core_count()) as pool:
        for _, result in pool.map(compare_case, selected_cases):
            print(json.dumps(result, default=str), flush=True)


if __name__ == "__main__":
    from benchmarks import render_speed  # Workers cannot unpickle functions that are defined in __main__.

    render_speed.main()
