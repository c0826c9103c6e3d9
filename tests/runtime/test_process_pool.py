import os
import sys
import time

import psutil
import pytest

from scratchforge import RunError
from scratchforge.runtime.process_pool import ProcessPool, map_in_processes


def test_map_in_processes_returns_results_in_order():
    assert map_in_processes(abs, [-3, 2, -1], 2, "") == [3, 2, 1]


def test_map_in_processes_raises_task_exception():
    with pytest.raises(RunError, match="invalid literal"):
        map_in_processes(int, ["1", "x"], 1, "")


def test_crashed_worker_is_restarted_and_item_is_retried(tmp_path):
    marker = f"__import__('pathlib').Path({str(tmp_path / 'crashed')!r})"
    crash_expression = f"7 if {marker}.exists() else ({marker}.touch(), __import__('os')._exit(1))"
    assert map_in_processes(eval, [crash_expression], 1, "") == [7]


def test_repeated_crash_or_timeout_fails_item_and_leaves_no_process():
    with ProcessPool(1) as pool:
        assert isinstance(dict(pool.map(os._exit, [1]))[0], ChildProcessError)
        assert "timed out after 0.5 s" in str(dict(pool.map(time.sleep, [600], timeout_s=0.5))[0])
    assert not [child for child in psutil.Process().children() if "worker_main" in " ".join(child.cmdline())]


def test_reference_cycles_are_collected_between_items():
    cycle_expression = (
        "vars(__import__('sys')).setdefault('refs', []).append(__import__('weakref').ref(type('T', (), {})))"
    )
    count_expression = "sum(ref() is not None for ref in __import__('sys').refs)"
    assert map_in_processes(eval, [cycle_expression] * 3 + [count_expression], 1, "")[-1] == 0


def test_worker_runs_as_child_of_launcher_process(tmp_path, monkeypatch):
    """In a Windows venv, sys.executable starts the interpreter as its child, so the driver is not the parent."""
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    parent_pid_expression = "__import__('time').sleep(0.2) or __import__('os').getppid()"
    (parent_pid,) = map_in_processes(eval, [parent_pid_expression], 1, "")
    assert parent_pid != os.getpid()


def test_each_worker_is_assigned_one_gpu():
    with ProcessPool(3, gpu_ids=["GPU-a", "GPU-b"]) as pool:
        # Each thread takes its first item before any worker has started, so every worker gets one.
        results = dict(pool.map(os.getenv, ["CUDA_VISIBLE_DEVICES"] * 3))
    assert sorted(results.values()) == ["GPU-a", "GPU-a", "GPU-b"]
