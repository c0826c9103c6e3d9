"""Export of a segmenter as one ONNX file, for use without torch."""

import json
import warnings
from pathlib import Path

import torch
from torch import nn

from scratchforge.runtime.extras import require_extra
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.runtime.outputs import require_replaceable_file
from scratchforge.segment.networks import STRIDE_PX
from scratchforge.segment.postprocessing import HIGH_CONFIDENCE
from scratchforge.segment.segmenter import Segmenter, compute_probabilities

_METADATA_KEY = "scratchforge"
_EXAMPLE_SHAPE = (3 * STRIDE_PX, 4 * STRIDE_PX)  # Unequal sides keep the two dimensions independent during tracing.


class _SingleImageNetwork(nn.Module):
    """Maps one H×W×C image to H×W probabilities, normalisation and test-time augmentation included."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.network = segmenter.network
        self.mirrors = segmenter.mirrors

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return compute_probabilities(self.network, image[None], self.mirrors)[0]


def export_onnx(model: PathLike, out: PathLike, prune: int | None = None) -> Path:
    """Write a graph that maps H×W×C intensities from 0 to 255 to H×W probabilities.

    The file's metadata has the preprocessing and postprocessing settings as JSON, under the key "scratchforge".

    Args:
        model: A directory written by `train`, or "base".
        out: The file to write. If it exists, it must be an earlier export.
        prune: Export a U-Net++ only up to this level, 1 to 3.

    Returns:
        The path of the file.

    Raises:
        InputError: If the model cannot be loaded, or `out` exists and is not a previous export.
    """
    require_extra("onnx")
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    output_path = Path(out)
    require_replaceable_file(output_path, _is_exported_segmenter)
    segmenter = Segmenter.load(model, "cpu", prune)
    program = _trace_segmenter(segmenter)
    # torch attaches a stack trace, with this machine's source paths, to each node.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props[_METADATA_KEY] = _encode_metadata(segmenter)
    write_bytes(output_path, program.model_proto.SerializeToString())
    return output_path


def _is_exported_segmenter(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        return False
    return any(entry.key == _METADATA_KEY for entry in model.metadata_props)


def _trace_segmenter(segmenter: Segmenter) -> torch.onnx.ONNXProgram:
    if tile_px := segmenter.fixed_tile_px:
        example_shape, dynamic_shapes = (tile_px, tile_px), None
    else:
        height = STRIDE_PX * torch.export.Dim("rows", min=2)
        width = STRIDE_PX * torch.export.Dim("columns", min=2)
        example_shape, dynamic_shapes = _EXAMPLE_SHAPE, ({0: height, 1: width},)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _SingleImageNetwork(segmenter).eval(),
            (torch.zeros(*example_shape, segmenter.channels),),
            input_names=["image"],
            output_names=["probability"],
            dynamic_shapes=dynamic_shapes,
            verbose=False,
        )
    assert program is not None
    return program


def _encode_metadata(segmenter: Segmenter) -> str:
    metadata = {
        "threshold": segmenter.threshold,
        "channels": segmenter.channels,
        "bit_depth": segmenter.bit_depth,
        "stride_px": STRIDE_PX,
        "tile_px": segmenter.fixed_tile_px,
        "speck_px": segmenter.speck_px,
        "sure": HIGH_CONFIDENCE,
    }
    return json.dumps(metadata | segmenter.settings.preprocessing.model_dump())
