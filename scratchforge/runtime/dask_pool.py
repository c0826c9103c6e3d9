"""Tasks on a Dask cluster that shares no file system with the driver.

Each thread of a Dask worker runs its tasks in a subprocess, so a crash in Blender does not kill the Dask worker.
"""

import io
import math
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from scratchforge.runtime.errors import InputError, RunError
from scratchforge.runtime.extras import require_extra
from scratchforge.runtime.files import write_bytes
from scratchforge.runtime.log import logger
from scratchforge.runtime.process_pool import Task, Worker
from scratchforge.runtime.resources import ExecutionConfig

_MAX_INPUT_BYTES = 2 << 30
_MAX_SUBMITTED_TASKS = 2048  # The scheduler holds each submitted task in memory.
_CONNECT_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 3
_RESULT_POLL_INTERVAL_S = 0.02
_WORKER_POLL_INTERVAL_S = 1


@dataclass(frozen=True)
class _TaskBundle:
    """A pickled task with the contents of the files that it reads."""

    key: str
    pickled_task: bytes  # Paths of `files` and their parent directories are persistent IDs in it.
    files: dict[str, bytes]
    versions: dict[str, str]
    device: str

    @classmethod
    def from_task(cls, task: Task, files: Sequence[Path], versions: dict[str, str], device: str) -> Self:
        input_paths = {str(path) for file in files for path in (file, *file.parents[:-1])}

        class PathPickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> tuple[bool, bytes] | None:
                if isinstance(value, str | Path) and str(value) in input_paths:
                    return isinstance(value, Path), str(value).encode(errors="surrogateescape")
                return None

        buffer = io.BytesIO()
        PathPickler(buffer).dump(task)
        contents = {str(file): file.read_bytes() for file in files}
        return cls(uuid.uuid4().hex, buffer.getvalue(), contents, versions, device)

    def check_versions(self) -> None:
        """Raise InputError unless this machine has the driver's library versions, ignoring local version labels."""
        for name, expected_version in self.versions.items():
            try:
                actual_version = version(name)
            except PackageNotFoundError:
                actual_version = "missing"
            if actual_version.partition("+")[0] != expected_version.partition("+")[0]:
                raise InputError(
                    f"cluster: {name} is {expected_version} on the driver but {actual_version} on a worker, "
                    "so samples would differ"
                )

    def unpack_task(self, directory: Path) -> Task:
        """Write the files under `directory`, and return the task with its paths pointing to those copies."""

        def relocate_path(path: str) -> Path:
            return directory / path.lstrip("/")

        class PathUnpickler(pickle.Unpickler):
            def persistent_load(self, persistent_id: Any) -> Path | str:
                is_path_object, encoded_path = persistent_id
                path = relocate_path(encoded_path.decode(errors="surrogateescape"))
                return path if is_path_object else str(path)

        for path, content in self.files.items():
            write_bytes(relocate_path(path), content)
        return PathUnpickler(io.BytesIO(self.pickled_task)).load()


class _ThreadState(NamedTuple):
    bundle_key: str
    worker: Worker
    task: Task


# State of a Dask worker process.
_state_by_thread: dict[int, _ThreadState] = {}
_subprocess_counter = count()


def _create_thread_state(bundle: _TaskBundle) -> _ThreadState:
    bundle.check_versions()
    gpu_ids = ExecutionConfig.parse({"device": bundle.device}).select_gpus()
    gpu_id = gpu_ids[next(_subprocess_counter) % len(gpu_ids)] if gpu_ids else None
    worker = Worker(thread_count=1, gpu_id=gpu_id)
    try:
        return _ThreadState(bundle.key, worker, bundle.unpack_task(worker.directory / "inputs"))
    except BaseException:
        worker.close()
        raise


def _run_item(bundle: _TaskBundle, item: Any, timeout_s: float) -> Any:
    """Run the task of `bundle` on `item` in a Dask worker, and return the result or the exception."""
    thread_id = threading.get_ident()
    if thread_id in _state_by_thread and _state_by_thread[thread_id].bundle_key != bundle.key:
        _state_by_thread.pop(thread_id).worker.close()
    if thread_id not in _state_by_thread:
        try:
            _state_by_thread[thread_id] = _create_thread_state(bundle)
        except (InputError, RunError) as error:
            return error
    state = _state_by_thread[thread_id]
    return state.worker.run_task(state.task, item, timeout_s)


def _close_subprocesses(bundle_key: str) -> None:
    """Close this Dask worker's subprocesses for `bundle_key`, which deletes their input files."""
    for thread_id, state in list(_state_by_thread.items()):
        if state.bundle_key == bundle_key:
            _state_by_thread.pop(thread_id).worker.close()


def _return_bundle(bundle: _TaskBundle) -> _TaskBundle:
    return bundle


class DaskPool:
    """A context manager with the interface of `ProcessPool`.

    Args:
        address: The address of the Dask scheduler.
        files: Absolute paths of the files that tasks read. Each worker gets copies.
        versions: The library versions that workers must have, by distribution name.
        device: "auto", "cpu" or "gpu". Unless it is "cpu", each subprocess is assigned one GPU.
        deadline: A `time.monotonic` value, after which the pool stops waiting for workers to join.

    Raises:
        InputError: `files` exceed 2 GiB, or the scheduler is unreachable.
    """

    def __init__(
        self,
        address: str,
        files: Sequence[Path],
        versions: dict[str, str],
        device: str = "cpu",
        deadline: float = math.inf,
    ) -> None:
        require_extra("cluster")
        from distributed import Client

        input_bytes = sum(file.stat().st_size for file in set(files))
        if input_bytes > _MAX_INPUT_BYTES:
            raise InputError(f"cluster: the input files total {input_bytes / 2**30:.1f} GiB; the limit is 2 GiB")
        self._address = address
        self._files = files
        self._versions = versions
        self._device = device
        self._deadline = deadline
        self._bundle_keys: list[str] = []
        self._index_by_future: dict[Any, int] = {}  # This holds only the unfinished items.
        self._has_had_workers = False
        try:
            self._client: Any = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cluster: cannot connect to a Dask scheduler at {address} ({error})") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # The scheduler or a worker may be unreachable.
            self._client.cancel(list(self._index_by_future))
            for key in self._bundle_keys:
                self._client.run(_close_subprocesses, key, on_error="ignore", callback_timeout=_CLOSE_TIMEOUT_S)
        self._client.close(timeout=_CLOSE_TIMEOUT_S)

    def map(self, task: Task, items: Sequence[Any], timeout_s: float) -> Iterator[tuple[int, Any]]:
        """Yield (index in `items`, result) in order of completion. The result of a failed item is an exception.

        Iteration ends early if the deadline passes while the cluster has no workers.

        Raises:
            RunError: The scheduler failed, all workers left and none joined within `timeout_s`, or no worker joined by
                the deadline.
        """
        from distributed import KilledWorker, as_completed

        bundle = _TaskBundle.from_task(task, self._files, self._versions, self._device)
        self._bundle_keys.append(bundle.key)
        if not self._has_workers():
            logger.info(f"Waiting for workers to join {self._address}")
        # Unlike scattered data, a task's result is recomputed when the worker that holds it is lost.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask warns about the graph's size.
            bundle_future = self._client.submit(_return_bundle, bundle, key=f"bundle-{bundle.key}")
        pending_items = enumerate(items)
        completed_futures = as_completed(loop=self._client.loop)

        def submit_items(item_count: int) -> None:
            for index, item in islice(pending_items, item_count):
                future = self._client.submit(_run_item, bundle_future, item, timeout_s, pure=False)
                self._index_by_future[future] = index
                completed_futures.add(future)

        submit_items(_MAX_SUBMITTED_TASKS)
        while self._index_by_future and self._wait_for_result(completed_futures, timeout_s):
            future = next(completed_futures)
            self._has_had_workers = True
            try:
                result = future.result()
            except KilledWorker:
                result = ChildProcessError("every Dask worker that ran the task terminated unexpectedly")
            except Exception as error:
                raise self._create_failure(error) from error
            yield self._index_by_future.pop(future), result
            submit_items(1)

    def _wait_for_result(self, completed_futures: Any, timeout_s: float) -> bool:
        """Return True when a future has completed, or False if the deadline passes after all workers have left."""
        last_poll_time = last_worker_time = time.monotonic()
        while not completed_futures.has_ready():
            time.sleep(_RESULT_POLL_INTERVAL_S)
            current_time = time.monotonic()
            if current_time - last_poll_time < _WORKER_POLL_INTERVAL_S:
                continue
            last_poll_time = current_time
            if self._has_workers():
                last_worker_time = current_time
            elif current_time > self._deadline:
                if not self._has_had_workers:
                    raise self._create_failure("no worker joined within the time limit")
                return False
            elif self._has_had_workers and current_time - last_worker_time > timeout_s:
                # The wait for the first worker has no timeout, because a batch queue can take hours to start it.
                raise self._create_failure(f"all workers left, and none joined within {timeout_s:.0f} s")
        return True

    def _has_workers(self) -> bool:
        try:
            has_workers = bool(self._client.nthreads())
        except Exception as error:
            raise self._create_failure(error) from error
        self._has_had_workers |= has_workers
        return has_workers

    def _create_failure(self, cause: object) -> RunError:
        return RunError(f"cluster: {self._address} failed ({cause}); run the command again to resume")
