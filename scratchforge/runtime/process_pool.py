"""Long-lived worker processes that are restarted when they crash or time out.

Each is a new interpreter connected by pipes, so no port is opened and the caller's script needs no main guard.
"""

import os
import pickle
import queue
import random
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from scratchforge.runtime.errors import RunError
from scratchforge.runtime.progress import report_progress
from scratchforge.runtime.resources import get_core_count

Task = Callable[[Any], Any]  # Must be picklable, as must its argument and its result.
_WORKER_MODULE = "scratchforge.runtime.worker_main"
_MAX_ATTEMPTS = 3
_QUEUED_RESULTS_PER_WORKER = 4
_QUEUE_POLL_INTERVAL_S = 0.1


class Worker:
    """One worker process, started on first use and restarted after a crash.

    Args:
        thread_count: The size of the process's OpenMP and OpenCV thread pools.
        core_ids: The CPU affinity of the process. If empty, the affinity is inherited.
        gpu_id: The process's value of CUDA_VISIBLE_DEVICES. If None, the variable is inherited.
    """

    def __init__(self, thread_count: int, core_ids: Sequence[int] = (), gpu_id: str | None = None) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="scratchforge-", ignore_cleanup_errors=True)
        self.directory = Path(self._temporary_directory.name)
        self._stderr_file = (self.directory / "stderr").open("w+b")
        self._core_ids = core_ids
        self._environment = {
            "OMP_NUM_THREADS": str(thread_count),
            "OPENCV_FOR_THREADS_NUM": str(thread_count),
            "OPENBLAS_NUM_THREADS": "1",
            "TMPDIR": str(self.directory),
        }
        if gpu_id is not None:
            self._environment["CUDA_VISIBLE_DEVICES"] = gpu_id
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded_task: Task | None = None
        self._is_closed = False
        self._process_lock = threading.Lock()

    def run_task(self, task: Task, item: Any, timeout_s: float) -> Any:
        """Return `task(item)`, or an exception that describes its failure. A crash or a timeout is retried."""
        for _ in range(_MAX_ATTEMPTS):
            try:
                result = self._run_attempt(task, item, timeout_s)
            except Exception as error:
                return error
            if not isinstance(result, ChildProcessError):
                break
        return result

    def close(self) -> None:
        """Kill the process and delete its directory. This method is thread-safe, even while `run_task` is waiting."""
        with self._process_lock:
            self._is_closed = True
            self._kill_process()
        self._stderr_file.close()
        self._temporary_directory.cleanup()

    def _run_attempt(self, task: Task, item: Any, timeout_s: float) -> Any:
        with self._process_lock:
            process = self._ensure_process()
        assert process.stdin and process.stdout
        watchdog = threading.Timer(timeout_s, process.kill)
        watchdog.start()
        try:
            # The task is sent once per process, because it can hold meshes or images.
            request = (None if task is self._loaded_task else task, item)
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            self._loaded_task = task
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            process.kill()
            process.wait()
            last_line = self._read_last_stderr_line()
            return ChildProcessError(f"the worker crashed, or timed out after {timeout_s:g} s. {last_line}")
        finally:
            watchdog.cancel()

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        """Return the running process, starting a new process if necessary."""
        if self._is_closed:
            raise RunError("the worker is closed")
        if self._process is not None and self._process.poll() is None:
            return self._process
        self._kill_process()
        self._loaded_task = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", _WORKER_MODULE, str(os.getpid()), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            env=os.environ | self._environment,
            # Only the driver receives SIGINT from the terminal, and it then closes its workers.
            start_new_session=True,
        )
        if self._core_ids:
            with suppress(OSError):  # If the process has already exited, the first request detects it.
                os.sched_setaffinity(self._process.pid, self._core_ids)
        return self._process

    def _kill_process(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError):  # Closing stdin flushes into a broken pipe.
                self._process.__exit__(None, None, None)

    def _read_last_stderr_line(self) -> str:
        self._stderr_file.seek(0)
        text = self._stderr_file.read().decode(errors="replace")
        return text.strip().rpartition("\n")[2]


def _assign_cores(worker_count: int, thread_count: int) -> list[list[int]]:
    """Return disjoint core IDs for each worker if the pool uses every available core, and empty lists otherwise.

    Cycles spins one thread on each core in its affinity mask, regardless of its thread setting.
    """
    if sys.platform != "linux" or worker_count * thread_count != get_core_count():
        return [[] for _ in range(worker_count)]
    core_ids = sorted(os.sched_getaffinity(0))
    # Under a cgroup quota, the affinity mask has unused cores. A random offset distributes concurrent jobs over them.
    offset = random.SystemRandom().randint(0, len(core_ids) - worker_count * thread_count)
    start_indices = range(offset, offset + worker_count * thread_count, thread_count)
    return [core_ids[start_index : start_index + thread_count] for start_index in start_indices]


class ProcessPool:
    """A context manager over local workers.

    Args:
        worker_count: The number of processes.
        thread_count: The number of threads in each process.
        gpu_ids: Values of CUDA_VISIBLE_DEVICES, assigned to the workers round-robin.
    """

    def __init__(self, worker_count: int, thread_count: int = 1, gpu_ids: Sequence[str] = ()) -> None:
        self._workers = [
            Worker(thread_count, core_ids, gpu_ids[index % len(gpu_ids)] if gpu_ids else None)
            for index, core_ids in enumerate(_assign_cores(worker_count, thread_count))
        ]
        self._closed_event = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed_event.set()
        for worker in self._workers:
            worker.close()

    def map(self, task: Task, items: Sequence[Any], timeout_s: float = 3600) -> Iterator[tuple[int, Any]]:
        """Yield (index in `items`, result) in order of completion. The result of a failed item is an exception."""
        pending_items = enumerate(items)
        results: queue.Queue[tuple[int, Any]] = queue.Queue(_QUEUED_RESULTS_PER_WORKER * len(self._workers))

        def dispatch_items(worker: Worker) -> None:
            for index, item in pending_items:
                if self._closed_event.is_set():
                    return
                result = worker.run_task(task, item, timeout_s)
                while not self._closed_event.is_set():
                    with suppress(queue.Full):
                        results.put((index, result), timeout=_QUEUE_POLL_INTERVAL_S)
                        break

        for worker in self._workers:
            threading.Thread(target=dispatch_items, args=(worker,), daemon=True).start()
        for _ in items:
            yield results.get()


def map_in_processes(task: Task, items: Sequence[Any], workers: int, label: str) -> list[Any]:
    """Apply `task` to every item in worker processes.

    Args:
        task: A picklable function of one item.
        items: The picklable arguments.
        workers: The maximum number of processes.
        label: The label of the progress report.

    Returns:
        The results, in the order of `items`.

    Raises:
        Exception: The exception of the first item that fails.
    """
    worker_count = max(1, min(workers, len(items)))
    thread_count = max(1, get_core_count() // worker_count)
    result_by_index = {}
    with ProcessPool(worker_count, thread_count) as pool, report_progress(label) as update_progress:
        for index, result in pool.map(task, items):
            if isinstance(result, Exception):
                raise result
            result_by_index[index] = result
            update_progress(len(result_by_index) / len(items))
    return [result_by_index[index] for index in range(len(items))]
