"""Tests of generation jobs: resuming, user edits, full disks, crashes and killed processes."""

import importlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from scratchforge import InputError, RunError
from scratchforge.data import open_dataset
from scratchforge.data.metadata import read_metadata
from scratchforge.data.writer import generate_dataset
from scratchforge.evaluate import view
from scratchforge.runtime.resources import ExecutionConfig


@pytest.fixture
def generate_noise(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    module = importlib.import_module("noise_generator")

    def generate_samples(
        directory, count, seed=0, minutes=None, crash_index=None, attachments=(), manifest_fields=None
    ):
        return generate_dataset(
            module.NoiseGenerator(seed, crash_index, bool(attachments)),
            directory,
            count=count,
            source="noise",
            settings=module.NoiseSettings(seed=seed, count=count),
            inputs_hash="",
            execution=ExecutionConfig(device="cpu", workers=1, minutes=minutes),
            memory_per_worker_gb=1,
            libraries=(),
            attachments=attachments,
            manifest_fields=manifest_fields,
        )

    return generate_samples


def test_full_disk_raises_run_error_and_job_resumes(generate_noise, tmp_path, read_directory_files):
    expected_files = read_directory_files(generate_noise(tmp_path / "uninterrupted", 8).out)
    directory = generate_noise(tmp_path / "resumed", 3).out
    for temporary_file, expected_count in ((".metadata.jsonl.partial", 3), ("masks/.0000005.png.partial", 5)):
        (directory / temporary_file).symlink_to("/dev/full")
        with pytest.raises(RunError, match="cannot be written: No space left"):
            generate_noise(directory, 8)
        assert len([item.load() for item in open_dataset(directory).items]) == expected_count
    assert generate_noise(directory, 8).made == 3
    assert read_directory_files(directory) == expected_files


def test_failing_sample_is_reported_and_others_are_written(generate_noise, tmp_path):
    with pytest.raises(RunError, match=r"(?s)1 samples failed.*sample 1: the worker crashed"):
        generate_noise(tmp_path, 2, crash_index=1)
    assert list(read_metadata(tmp_path)) == ["images/0000000.png"]


def test_time_limit_ends_job_with_complete_samples(generate_noise, tmp_path):
    result = generate_noise(tmp_path, 100_000, minutes=1e-6)
    assert result.made == len([item.load() for item in open_dataset(tmp_path).items]) == 4


def test_resume_compares_settings_and_stored_manifest_fields(generate_noise, tmp_path):
    generate_noise(tmp_path, 1, manifest_fields={"labels": "a"})
    assert generate_noise(tmp_path, 1, manifest_fields={"labels": "a", "new_field": 1}).made == 0
    with pytest.raises(InputError, match=r"\(recipe\.seed was 0, now 1; labels was a, now b\)"):
        generate_noise(tmp_path, 2, seed=1, manifest_fields={"labels": "b"})


def test_extension_keeps_user_metadata_and_edited_mask(generate_noise, tmp_path):
    generate_noise(tmp_path, 2)
    first_record, second_record = read_metadata(tmp_path).values()
    records = [first_record | {"reviewed": True}, {"file_name": "images/custom.png", "note": "é"}, second_record]
    (tmp_path / "metadata.jsonl").write_text("\r\n".join(map(json.dumps, records)))  # The file has no trailing newline.
    (tmp_path / "masks/0000000.png").write_bytes(b"edited")
    assert generate_noise(tmp_path, 2).made == 0
    generate_noise(tmp_path, 3, attachments=["notes/{}.txt"])
    actual_records = list(read_metadata(tmp_path).values())
    assert len(actual_records) == 4
    assert all(record in actual_records for record in records)
    assert (tmp_path / "masks/0000000.png").read_bytes() == b"edited"
    assert len(list(tmp_path.glob("notes/*.txt"))) == 3


def test_extension_does_not_overwrite_user_image_with_sample_name(generate_noise, tmp_path):
    generate_noise(tmp_path, 1)
    (tmp_path / "images/0000001.png").write_bytes(b"photograph")
    with pytest.raises(InputError, match=r"0000001\.png: is not in metadata\.jsonl"):
        generate_noise(tmp_path, 2)
    assert (tmp_path / "images/0000001.png").read_bytes() == b"photograph"


def test_foreign_dataset_json_is_rejected(generate_noise, tmp_path):
    (tmp_path / "dataset.json").write_text('{"name": "another tool"}')
    with pytest.raises(InputError, match="other files"):
        generate_noise(tmp_path, 1)


@pytest.fixture
def start_render():
    drivers = []

    def start_driver(directory, count):
        flags = ["--part", "plate", "--size", "64", "--count", str(count), "--out", directory]
        # A test run in the background ignores SIGINT, and its children would inherit that.
        command = ["env", "--default-signal=INT", sys.executable, "-m", "scratchforge", "render", *flags]
        drivers.append(psutil.Popen(command, stderr=subprocess.DEVNULL))
        return drivers[-1]

    yield start_driver
    for driver in drivers:
        if driver.poll() is None:
            driver.kill()


def count_samples(directory):
    return len(list(directory.glob("masks/*.png")))


def wait_for_samples(driver, directory, count):
    while count_samples(directory) < count and driver.poll() is None:
        time.sleep(0.01)


def list_running_processes(processes):
    psutil.wait_procs(processes, timeout=5)
    return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def test_running_job_holds_lock_and_sigint_leaves_no_process(start_render, tmp_path):
    driver = start_render(tmp_path, 10_000)
    wait_for_samples(driver, tmp_path, 1)
    workers = driver.children()
    assert start_render(tmp_path, 10_000).wait() == 2
    driver.send_signal(signal.SIGINT)
    assert driver.wait(30) == 130
    assert workers
    assert not list_running_processes(workers)


@pytest.mark.slow
def test_dataset_after_twenty_kills_matches_uninterrupted_run(start_render, tmp_path, read_directory_files):
    rng = np.random.default_rng(0)
    directory, count = tmp_path / "killed", 300
    orphaned_workers = []
    assert start_render(tmp_path / "uninterrupted", count).wait() == 0
    driver = start_render(directory, count)
    for _ in range(20):
        if rng.random() < 0.75:  # Otherwise the kill can occur during start-up.
            wait_for_samples(driver, directory, count_samples(directory) + rng.integers(1, 6))
        time.sleep(rng.uniform(0, 0.3))
        assert driver.poll() is None
        workers = [worker for worker in driver.children() if worker.status() != psutil.STATUS_ZOMBIE]
        if workers and rng.random() < 0.5:
            workers[rng.integers(len(workers))].kill()
        else:
            driver.kill()
            driver.wait()
            orphaned_workers += workers
            driver = start_render(directory, count)
    assert driver.wait() == 0
    assert read_directory_files(directory) == read_directory_files(tmp_path / "uninterrupted")
    assert not list_running_processes(orphaned_workers)


@pytest.mark.slow
@pytest.mark.parametrize("count", [10_000, 100_000])
def test_large_dataset_opens_resumes_and_renders_gallery(generate_noise, tmp_path, count):
    generate_noise(tmp_path, 4)
    records = list(read_metadata(tmp_path).values())
    with (tmp_path / "metadata.jsonl").open("a") as metadata_file:
        for index in range(len(records), count):
            template = records[index % len(records)]
            paths = {"file_name": f"images/{index:07d}.png", "mask_file_name": f"masks/{index:07d}.png"}
            for key, path in paths.items():
                (tmp_path / path).hardlink_to(tmp_path / template[key])
            metadata_file.write(json.dumps(template | paths | {"index": index}) + "\n")
    for name, run_job, expected in (
        ("open", lambda: len(open_dataset(tmp_path).items), count),
        ("resume", lambda: generate_noise(tmp_path, count).made, 0),
        ("view", lambda: view(tmp_path).images, count),
    ):
        start_time = time.perf_counter()
        assert run_job() == expected
        print(f"{name}, {count} samples: {(time.perf_counter() - start_time) / count * 1e6:.0f} µs per sample")
