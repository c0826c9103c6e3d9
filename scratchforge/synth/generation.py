"""`synth generate`: write a labelled dataset with one synthesis method."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from scratchforge.data import GenerationResult
from scratchforge.data.dataset import hash_items
from scratchforge.data.images import open_image_file
from scratchforge.data.metadata import DatasetManifest, format_sample_stem
from scratchforge.data.writer import generate_dataset
from scratchforge.runtime.config import merge_dicts
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.synth.config import GenerateSettings, MethodName
from scratchforge.synth.diffusion.storage import hash_model, list_model_files, read_trained_manifest
from scratchforge.synth.generator import SOURCE_NAME, SynthesisGenerator
from scratchforge.textures import ScratchStatistics
from scratchforge.textures.defects.distribution import DistributionName
from scratchforge.textures.defects.scratch import Profile

_IMAGE_LIBRARIES = ("opencv-python-headless",)
_DIFFUSION_LIBRARIES = ("torch", "diffusers")
_BASE_MEMORY_GB = 1
_MEMORY_GB_PER_MEGAPIXEL = 1
_BASE_TIMEOUT_S = 300
_TIMEOUT_S_PER_MEGAPIXEL_STEP = 600
_MAX_DEFAULT_STEP_COUNT = 50

type ScratchesLike = PathLike | ScratchStatistics | Mapping[str, object]


def generate(
    model: PathLike | None = None,
    *,
    out: PathLike,
    method: MethodName | None = None,
    count: int | None = None,
    size: int | str | tuple[int, int] | None = None,
    seed: int | None = None,
    scratches: ScratchesLike | None = None,
    profile: Profile | None = None,
    distribution: DistributionName | None = None,
    backgrounds: PathLike | None = None,
    donors: PathLike | None = None,
    classes: Sequence[str] | None = None,
    contrast: float | None = None,
    steps: int | None = None,
    omega: float | None = None,
    clean_share: float | None = None,
    varied_share: float | None = None,
    bit_depth: int | None = None,
    device: str = "auto",
    workers: int | None = None,
    cluster: str | None = None,
    minutes: float | None = None,
) -> GenerationResult:
    """Generate a labelled dataset, or resume or extend one. None selects an argument's default.

    Args:
        model: A directory from `synth.train`. Optional for darken, cutpaste and transplant with `backgrounds`.
        out: Output directory.
        method: The synthesis method; mean-shift by default.
        count: Number of samples; 100 by default.
        size: Side, "WxH" or (width, height) of a sample in pixels; 256 by default.
        seed: Random seed; 0 by default.
        scratches: The scratch distribution: a file from `fit`, a `ScratchStatistics`, or a mapping of its fields.
        profile: Overrides the `profile` of `scratches`.
        distribution: Overrides the `distribution` of `scratches`.
        backgrounds: Clean or labelled photographs to insert scratches into. By default the model samples surfaces.
        donors: Labelled photographs whose scratches transplant copies.
        classes: The label classes of `donors` that count as scratches, if they have several.
        contrast: Signed 8-bit contrast of every scratch. By default it is sampled from `scratches`.
        steps: Denoising steps; 3 by default, 20 for sdas and 50 for equation4.
        omega: The shift ω of equation4; 0.05 by default.
        clean_share: Probability that a sample has no scratch; 0.15 by default.
        varied_share: Probability that a scratched photograph's background is augmented; 0 by default.
        bit_depth: Significant bits in 16-bit backgrounds and donors. By default it is inferred.
        device: The model's device: auto, cpu or gpu.
        workers: Number of worker processes. The default depends on the cores, memory and GPUs.
        cluster: Address of a Dask scheduler whose workers generate the samples.
        minutes: Time limit, after which the job ends and keeps the completed samples.

    Returns:
        The sample counts and the duration.

    Raises:
        InputError: An argument or an input file is invalid, or `out` contains unrelated files or different settings.
        RunError: Sampling diverged, or a file cannot be written.
    """
    output_directory = Path(out)
    model_directory = None
    if model is not None:
        read_trained_manifest(Path(model))
        model_directory = Path(model).resolve()
    scratch_fields = merge_dicts(_read_scratch_fields(scratches), {"profile": profile, "distribution": distribution})
    settings = GenerateSettings.parse(
        {
            "method": method,
            "count": count,
            "size": size,
            "seed": seed,
            "scratches": scratch_fields,
            "backgrounds": backgrounds,
            "donors": donors,
            "classes": classes or None,
            "contrast": contrast,
            "steps": steps,
            "omega": omega,
            "clean_share": clean_share,
            "varied_share": varied_share,
            "bit_depth": bit_depth,
        }
    )
    execution = ExecutionConfig.parse({"device": device, "workers": workers, "cluster": cluster, "minutes": minutes})
    generator = SynthesisGenerator(settings, model_directory, device)
    return _run_generation_job(generator, output_directory, execution)


def _read_scratch_fields(scratches: ScratchesLike | None) -> Mapping[str, object]:
    """Return the fields of `ScratchStatistics` that the `scratches` argument specifies."""
    if isinstance(scratches, str | Path):
        return ScratchStatistics.load(scratches).to_dict()
    if isinstance(scratches, ScratchStatistics):
        return scratches.to_dict()
    return scratches or {}


def _run_generation_job(
    generator: SynthesisGenerator, output_directory: Path, execution: ExecutionConfig
) -> GenerationResult:
    """Pass `generator` to the dataset writer, with its input files and its resource requirements."""
    settings, inputs = generator.settings, generator.inputs
    input_files = [path for item in inputs.items for path in item.files]
    stored_manifest = DatasetManifest.read(output_directory) if DatasetManifest.exists_in(output_directory) else None
    if stored_manifest and stored_manifest.source == SOURCE_NAME and inputs.backgrounds:
        _require_same_channel_count(output_directory, inputs.backgrounds.channel_count)

    libraries: tuple[str, ...] = _IMAGE_LIBRARIES
    if inputs.model_directory:
        model_hash = hash_model(inputs.model_directory)
        input_files += list_model_files(inputs.model_directory)
        libraries += _DIFFUSION_LIBRARIES
    else:
        # An older dataset stores a model hash even for a model-free method. Reuse it so that the job can resume.
        model_hash = stored_manifest.inputs if stored_manifest else ""
        execution = execution.replace(device="cpu")

    width, height = settings.size
    megapixels = width * height / 1e6
    step_count = settings.steps or _MAX_DEFAULT_STEP_COUNT
    return generate_dataset(
        generator,
        output_directory,
        count=settings.count,
        source=SOURCE_NAME,
        settings=settings,
        inputs_hash=model_hash,
        execution=execution,
        memory_per_worker_gb=_BASE_MEMORY_GB + _MEMORY_GB_PER_MEGAPIXEL * megapixels,
        libraries=libraries,
        manifest_fields={
            "backgrounds": inputs.image_hashes,
            "labels": hash_items(inputs.items),
            "signatures": inputs.signatures,
        },
        threads=1,  # The order of torch's summations, and therefore the pixels, can depend on the thread count.
        timeout_s=_BASE_TIMEOUT_S + _TIMEOUT_S_PER_MEGAPIXEL_STEP * megapixels * step_count,
        input_files=input_files,
    )


def _require_same_channel_count(dataset_directory: Path, channel_count: int) -> None:
    """Raise InputError if a resume would mix greyscale and colour samples.

    The samples of an older dataset have the channels of the diffusion model, not those of the backgrounds.
    """
    first_image_path = dataset_directory / "images" / f"{format_sample_stem(0)}.png"
    if not first_image_path.exists():
        return
    with open_image_file(first_image_path) as image:
        stored_channel_count = len(image.getbands())
    if stored_channel_count != channel_count:
        raise InputError(
            f"{dataset_directory}: was made with other settings (its samples have {stored_channel_count} channel(s), "
            f"and the backgrounds have {channel_count}); choose another directory"
        )
