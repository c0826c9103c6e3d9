"""Worker counts on a simulated host with 64 cores and 512 GB, with mock cgroup files and a mock nvidia-smi."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from scratchforge.runtime import cgroups, gpus
from scratchforge.runtime.resources import ExecutionConfig

GB = 10**9


@pytest.fixture(autouse=True)
def mock_large_host(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=512 * GB))
    monkeypatch.setattr(cgroups, "_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT_DIRECTORY", tmp_path)
    monkeypatch.setattr(gpus, "_QUERY_COMMAND", [tmp_path / "absent"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def set_free_gpu_memory(monkeypatch):
    def mock_query(*free_mib):
        output = "\n".join(f"{index}, GPU-{index}abc, {value}" for index, value in enumerate(free_mib))
        monkeypatch.setattr(gpus, "_QUERY_COMMAND", [sys.executable, "-S", "-c", f"print({output!r})"])

    return mock_query


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        pytest.param({}, 64, id="no cgroups"),
        pytest.param({"membership": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 64, id="v2 unlimited"),
        pytest.param({"membership": "0::/", "cpu.max": "400000 100000"}, 4, id="v2 container"),
        pytest.param({"membership": "0::/", "cpu.max": "50000 100000"}, 1, id="v2 half a core"),
        pytest.param(
            {"membership": "0::/job/step", "job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"},
            4,
            id="v2 limit on parent",
        ),
        pytest.param(
            {"membership": "3:cpu,cpuacct:/docker/a", "cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000},
            4,
            id="v1 container",
        ),
        pytest.param(
            {"membership": "3:cpu,cpuacct:/", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
            64,
            id="v1 unlimited",
        ),
        pytest.param(
            {
                "membership": "0::/job",
                "job/memory.max": 16 * GB,
                "job/memory.current": 15 * GB,
                "job/memory.stat": f"anon {GB}\ninactive_file {8 * GB}",
            },
            3,
            id="v2 memory with reclaimable cache",
        ),
        pytest.param(
            {
                "membership": "5:memory:/job",
                "memory/job/memory.limit_in_bytes": 8 * GB,
                "memory/job/memory.usage_in_bytes": GB,
            },
            2,
            id="v1 memory",
        ),
    ],
)
def test_worker_count_follows_cgroup_limits(tmp_path, files, expected_count):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert ExecutionConfig().get_worker_count(memory_per_worker_gb=2) == expected_count


@pytest.mark.parametrize(
    ("visible_devices", "expected_gpus", "expected_count"),
    [
        (None, ["GPU-0abc", "GPU-2abc"], 4),
        ("2", ["2"], 2),
        ("GPU-2a, 0", ["GPU-2a", "0"], 4),
        ("0,-1,2", ["0"], 2),
        ("MIG-1234", ["MIG-1234"], 2),
        ("", [], 64),
        ("-1", [], 64),
    ],
)
def test_workers_use_visible_gpus_with_free_memory(
    set_free_gpu_memory, monkeypatch, visible_devices, expected_gpus, expected_count
):
    set_free_gpu_memory(20000, 100, "[N/A]")
    if visible_devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert ExecutionConfig().select_gpus() == expected_gpus
    assert ExecutionConfig().get_worker_count(memory_per_worker_gb=1) == expected_count


def test_auto_hides_full_gpus_and_warns(set_free_gpu_memory, caplog):
    set_free_gpu_memory(100)
    assert ExecutionConfig(device="gpu").select_gpus() == ["GPU-0abc"]
    assert not caplog.text
    assert ExecutionConfig().select_gpus() == [""]
    assert "full; using the CPU" in caplog.text
    assert ExecutionConfig().get_worker_count(memory_per_worker_gb=1) == 64
