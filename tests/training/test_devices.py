import pytest
import torch

from scratchforge.training.devices import select_device

GIB = 1 << 30


@pytest.fixture
def mock_gpu(monkeypatch):
    def set_memory(get_memory_info, reserved_bytes=0):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "mem_get_info", get_memory_info)
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: reserved_bytes)

    return set_memory


def fail_context_creation():
    raise torch.AcceleratorError("CUDA error: out of memory")


@pytest.mark.parametrize("get_memory_info", [lambda: (GIB // 8, 80 * GIB), fail_context_creation])
def test_auto_selects_cpu_and_warns_if_gpu_is_full(mock_gpu, get_memory_info, caplog):
    mock_gpu(get_memory_info)
    assert select_device("auto").type == "cpu"
    assert "memory is full; using the CPU" in caplog.text
    assert select_device("gpu").type == "cuda"


@pytest.mark.parametrize(("free_bytes", "reserved_bytes"), [(4 * GIB, 0), (0, 4 * GIB)])
def test_auto_selects_gpu_with_free_or_reserved_memory(mock_gpu, free_bytes, reserved_bytes):
    mock_gpu(lambda: (free_bytes, 80 * GIB), reserved_bytes)
    assert select_device("auto").type == "cuda"
