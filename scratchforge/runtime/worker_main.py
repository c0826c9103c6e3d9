"""The entry point of a worker process. It reads pickled (task, item) requests on stdin and writes results to stdout."""

import gc
import itertools
import os
import pickle
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any, NoReturn

import psutil

from scratchforge.runtime.errors import InputError, RunError
from scratchforge.runtime.resources import enable_malloc_reuse

_DRIVER_POLL_INTERVAL_S = 0.5
# Number of allocations between garbage collections. Importing torch creates many long-lived objects.
_GC_THRESHOLD = 100_000


def _exit_worker(directory: str) -> NoReturn:
    shutil.rmtree(directory, ignore_errors=True)  # The driver cannot delete `directory` after it is killed.
    os._exit(1)


def _exit_with_driver(driver_pid: int, directory: str) -> NoReturn:
    """Wait until the process `driver_pid` exits, then exit.

    The driver need not be the parent, because a Windows venv inserts a launcher process.
    """
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(driver_pid)
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_DRIVER_POLL_INTERVAL_S)
    _exit_worker(directory)


def _run_task(task: Any, item: Any) -> Any:
    try:
        return task(item)
    except (InputError, RunError) as error:
        return error
    except Exception:
        return RunError(traceback.format_exc())


def _serve_requests(driver_pid: int, directory: str) -> NoReturn:
    threading.Thread(target=_exit_with_driver, args=(driver_pid, directory), daemon=True).start()
    result_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Blender logs every sample to stdout.
    enable_malloc_reuse()
    gc.set_threshold(_GC_THRESHOLD)
    task = None
    with suppress(EOFError, BrokenPipeError):
        for request_index in itertools.count():
            new_task, item = pickle.load(sys.stdin.buffer)
            if new_task is not None:
                task = new_task
            pickle.dump(_run_task(task, item), result_pipe)
            result_pipe.flush()
            # The collector counts objects, not bytes, so meshes in reference cycles would accumulate.
            gc.collect()
            if request_index == 0:
                gc.freeze()  # Freezing excludes the imported modules, which would add 0.1 s to every collection.
    _exit_worker(directory)


if __name__ == "__main__":
    _serve_requests(int(sys.argv[1]), sys.argv[2])
