"""Loading pretrained encoders from a Hugging Face cache that the tests fill with random weights."""

import socket

import huggingface_hub.constants
import pytest
import timm
import torch
from safetensors.torch import save_file

from scratchforge import RunError
from scratchforge.segment.networks import build_network
from scratchforge.segment.networks.layers import INPUT_MEAN, INPUT_STD


@pytest.fixture
def cache_weights(tmp_path, monkeypatch):
    """Return a function that caches a new timm model's weights and returns the model. Network access fails the test."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"request to {host}"))

    def create_cached_model(name):
        model = timm.create_model(name).eval()
        repository = tmp_path / f"models--{timm.get_pretrained_cfg(name).hf_hub_id.replace('/', '--')}"
        revision = "0" * 40
        (repository / "snapshots" / revision).mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(revision)
        save_file(model.state_dict(), repository / "snapshots" / revision / "model.safetensors")
        return model

    return create_cached_model


@pytest.mark.parametrize("network", ["unet-lite", "unet", "unet++", "fpn"])
def test_cached_weights_load_without_request(cache_weights, network):
    expected = cache_weights("mobilenetv3_small_050").conv_stem.weight
    weights = build_network(network, "mobilenetv3_small_050", 3, pretrained=True).state_dict()
    (actual,) = (tensor for name, tensor in weights.items() if name.endswith("conv_stem.weight"))
    assert torch.equal(actual, expected)


def test_failed_download_raises_run_error(cache_weights, monkeypatch):
    def raise_download_error(_):
        raise OverflowError("timeout is too large")

    monkeypatch.setattr(timm.models, "load_state_dict_from_hf", raise_download_error)
    with pytest.raises(RunError, match=r"resnet18 could not be downloaded \(OverflowError\).*--no-pretrained"):
        build_network("unet", "resnet18", 1, pretrained=True)


@pytest.mark.parametrize(
    ("encoder", "channels"), [("vit_tiny_patch16_224", 1), ("vit_tiny_patch16_224", 3), ("deit_tiny_patch16_224", 3)]
)
def test_vit_encoder_applies_pretraining_normalization(cache_weights, encoder, channels):
    torch.manual_seed(0)
    reference = cache_weights(encoder)
    mean, std = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    intensities = 255 * torch.rand(1, channels, 224, 224)
    expected = reference.forward_intermediates((intensities / 255 - mean) / std, [5], intermediates_only=True)[0]
    network = build_network("transcnn-small", encoder, channels, pretrained=True).eval()
    actual = network.encoder((intensities - INPUT_MEAN) / INPUT_STD)[-1]
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)
