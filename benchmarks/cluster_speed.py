"""Render throughput with two single-core Dask workers against one. Everything is bound to 127.0.0.1.

python -m benchmarks.cluster_speed OUT

The scheduler and the driver share the workers' cores. Throughput is measured from the tenth sample to the last, and is
the maximum of two rounds. Local workers are the control: they measure the speedup from the second core.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from scratchforge.render import render

LOCAL_FLAGS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SAMPLE_COUNT = 40
WARM_UP_COUNT = 10
ROUND_COUNT = 2
CLUSTER_STARTUP_S = 5


def compute_throughput(dataset_directory):
    """Return the frames per second, computed from the modification times of the masks in `dataset_directory`."""
    write_times = sorted(mask_path.stat().st_mtime for mask_path in (dataset_directory / "masks").iterdir())
    return (SAMPLE_COUNT - WARM_UP_COUNT) / (write_times[-1] - write_times[WARM_UP_COUNT - 1])


def measure_dask_throughput(directory, worker_count):
    directory.mkdir(parents=True)
    scheduler_file = directory / "scheduler.json"

    def start_dask_process(*arguments, prefix=()):
        command = [*prefix, sys.executable, "-m", "dask", *arguments, *LOCAL_FLAGS, "--scheduler-file", scheduler_file]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL)

    processes = [start_dask_process("scheduler", "--port", "0")]
    for core_id in sorted(os.sched_getaffinity(0))[:worker_count]:
        processes.append(
            start_dask_process("worker", "--nthreads", "1", "--no-nanny", prefix=["taskset", "-c", str(core_id)])
        )
    try:
        time.sleep(CLUSTER_STARTUP_S)
        address = json.loads(scheduler_file.read_text())["address"]
        result = render(part="plate", size=384, count=SAMPLE_COUNT, cluster=address, out=directory / "frames")
    finally:
        for process in processes:
            process.kill()
    return compute_throughput(result.out)


def measure_local_throughput(directory, worker_count):
    core_ids = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(core_ids)[:worker_count])
    result = render(part="plate", size=384, count=SAMPLE_COUNT, workers=worker_count, out=directory)
    os.sched_setaffinity(0, core_ids)
    return compute_throughput(result.out)


def main(output_directory):
    for executor_name, measure_throughput in (("Dask", measure_dask_throughput), ("local", measure_local_throughput)):
        max_throughput_by_worker_count = {1: 0.0, 2: 0.0}
        for round_index in range(ROUND_COUNT):
            for worker_count, max_throughput in max_throughput_by_worker_count.items():
                directory = output_directory / f"{executor_name}-{worker_count}-{round_index}"
                max_throughput_by_worker_count[worker_count] = max(
                    max_throughput, measure_throughput(directory, worker_count)
                )
        one_worker_fps, two_worker_fps = max_throughput_by_worker_count.values()
        throughput_summary = f"{one_worker_fps:.2f} with one worker, {two_worker_fps:.2f} with two"
        print(f"{executor_name}, frames per second: {throughput_summary}: {two_worker_fps / one_worker_fps:.2f}×")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
