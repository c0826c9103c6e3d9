"""Pretrained timm weights. Cached weights are loaded without a network request."""

from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache

from scratchforge.runtime.errors import RunError

_WEIGHTS_FILENAMES = ("model.safetensors", "pytorch_model.bin")  # In timm's order of preference.


def get_timm_options(encoder: str, pretrained: bool) -> dict[str, Any]:
    """Return the keyword arguments that make `timm.create_model` read the encoder's weights from the local cache.

    By default timm requests the latest revision from huggingface.co on every call. This function downloads weights
    that are not cached.

    Raises:
        RunError: The download failed.
    """
    config = timm.get_pretrained_cfg(encoder) if pretrained else None
    if config is None or not config.hf_hub_id or config.hf_hub_filename:
        return {}
    path = _find_cached_weights(config.hf_hub_id)
    if path is None:
        try:
            timm.models.load_state_dict_from_hf(config.hf_hub_id)
        except Exception as error:  # The hub client and its HTTP library share no base class.
            raise create_download_error(encoder, error) from error
        path = _find_cached_weights(config.hf_hub_id)
    return {"pretrained_cfg_overlay": {"file": path, "custom_load": False}}


def create_download_error(encoder: str, cause: Exception) -> RunError:
    """Return the error for a failed download of the weights of `encoder`. Its message lists offline options."""
    return RunError(
        f"the pretrained encoder {encoder} could not be downloaded ({type(cause).__name__}). To work offline, copy "
        "~/.cache/huggingface from a machine that has trained this network, start from a model with --init, or start "
        "from random weights with --no-pretrained"
    )


def _find_cached_weights(repository: str) -> str | None:
    paths = (try_to_load_from_cache(repository, filename) for filename in _WEIGHTS_FILENAMES)
    return next((path for path in paths if isinstance(path, str)), None)
