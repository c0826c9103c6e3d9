"""These tests start a Dask scheduler and workers, all bound to 127.0.0.1."""

import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import trimesh

from scratchforge import InputError, RunError, synth
from scratchforge.render import render
from scratchforge.runtime.dask_pool import DaskPool

LOCAL_FLAGS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def run_cluster(directory, *flags, worker_count=2):
    """Yield the address of a new scheduler, and its worker processes."""
    scheduler_file = directory / "scheduler.json"

    def start_dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOCAL_FLAGS, *flags, "--scheduler-file", scheduler_file]
        return psutil.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)

    scheduler = start_dask("scheduler", "--port", "0")
    workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(worker_count)]
    try:
        while not (scheduler_file.exists() and scheduler_file.stat().st_size):
            assert scheduler.poll() is None
            time.sleep(0.1)
        yield json.loads(scheduler_file.read_text())["address"], workers
    finally:
        for process in (*workers, scheduler):
            if process.poll() is None:
                process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster")) as address_and_workers:
        yield address_and_workers


@pytest.mark.slow
def test_documented_tls_configuration_connects(tmp_path, monkeypatch):
    documentation_text = (Path(__file__).parents[2] / "docs/batches.md").read_text()
    settings = documentation_text.split("```yaml")[1].split("```")[0].replace("/etc/dask", str(tmp_path))
    (tmp_path / "distributed.yaml").write_text(settings)
    for name in ("ca", "scheduler", "worker", "client"):
        openssl_command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        )
        signing_flags = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.key"]
        subprocess.run([*openssl_command.split(), *signing_flags], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "distributed.yaml"))
    with run_cluster(tmp_path, "--protocol", "tls") as (address, _):
        command = ["render", "--part", "plate", "--size", "64", "--count", "2", "--cluster", address]
        subprocess.run([sys.executable, "-m", "scratchforge", *command, "--out", tmp_path / "out"], check=True)
    assert address.startswith("tls://127.0.0.1")
    assert len(list(tmp_path.glob("out/images/*.png"))) == 2


def test_workers_read_copies_of_input_files_and_delete_them(cluster, tmp_path):
    input_file = tmp_path / "左 a.txt"
    input_file.write_text("content")
    with DaskPool(cluster[0], [input_file], {}) as pool:
        ((_, copied_file),) = pool.map(input_file.with_suffix, [".txt"], 60)
        assert (copied_file != input_file, copied_file.read_text()) == (True, "content")
    assert not copied_file.exists()


def test_worker_with_other_library_version_is_rejected(cluster):
    with DaskPool(cluster[0], [], {"numpy": "0.1"}) as pool:
        ((_, result),) = pool.map(abs, [1], 60)
    assert isinstance(result, InputError)
    assert "numpy is 0.1 on the driver" in str(result)


def test_cluster_generation_matches_local_run(cluster, diffusion, photos, tmp_path, read_directory_files):
    options = {"backgrounds": photos, "size": 64, "count": 6, "method": "darken"}
    synth.generate(diffusion, out=tmp_path / "local", **options)
    synth.generate(diffusion, out=tmp_path / "remote", cluster=cluster[0], **options)
    assert read_directory_files(tmp_path / "remote") == read_directory_files(tmp_path / "local")


@pytest.mark.slow
def test_cluster_diffusion_sampling_matches_local_run(cluster, diffusion, tmp_path, read_directory_files):
    model = Path(shutil.copytree(diffusion, tmp_path / "model"))
    synth.generate(model, out=tmp_path / "local", size=64, count=4)
    synth.generate(model, out=tmp_path / "remote", size=64, count=4, cluster=cluster[0])
    assert read_directory_files(tmp_path / "remote") == read_directory_files(tmp_path / "local")


@pytest.mark.slow
def test_cluster_render_with_killed_worker_matches_local_run(cluster, tmp_path, read_directory_files):
    address, workers = cluster
    trimesh.creation.torus(40, 15).export(tmp_path / "torus.stl")
    options = {"part": tmp_path / "torus.stl", "size": 64, "count": 60}

    def kill_first_worker():
        while len(list(tmp_path.glob("remote/masks/*.png"))) < 15:
            time.sleep(0.01)
        workers[0].kill()

    threading.Thread(target=kill_first_worker, daemon=True).start()
    render(out=tmp_path / "remote", cluster=address, **options)
    render(out=tmp_path / "local", **options)
    assert workers[0].poll() is not None
    assert read_directory_files(tmp_path / "remote") == read_directory_files(tmp_path / "local")


def test_driver_stops_waiting_when_no_workers_remain(tmp_path):
    with run_cluster(tmp_path, worker_count=1) as (address, (worker,)):
        deadline = time.monotonic()
        with DaskPool(address, [], {}) as pool, DaskPool(address, [], {}, deadline=deadline) as timed_pool:
            assert dict(pool.map(abs, [-1], 60)) == dict(timed_pool.map(abs, [-1], 60)) == {0: 1}
            worker.kill()
            with pytest.raises(RunError, match="all workers left, and none joined within 1 s"):
                list(pool.map(abs, [-2], timeout_s=1))
            assert list(timed_pool.map(abs, [-2], timeout_s=600)) == []
        with DaskPool(address, [], {}, deadline=deadline) as pool, pytest.raises(RunError, match="no worker joined"):
            list(pool.map(abs, [-2], timeout_s=600))
