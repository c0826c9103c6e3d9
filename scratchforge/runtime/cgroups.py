"""CPU and memory limits of the Linux control groups (v1 and v2) that contain this process."""

import math
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_MOUNT_DIRECTORY = Path("/sys/fs/cgroup")
# For v2 and v1: the limit file, the usage file, and the key of reclaimable page cache in memory.stat.
_MEMORY_INTERFACES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def read_cpu_limit() -> float:
    """Return the smallest CPU quota in cores, or infinity if there is none."""
    core_limit = math.inf
    for directory in _list_group_directories("cpu"):
        # v2 stores "QUOTA PERIOD" in one file, and v1 has a file for each. An unlimited quota is "max" or -1.
        fields = _read_fields(directory / "cpu.max")
        fields = fields or _read_fields(directory / "cpu.cfs_quota_us") + _read_fields(directory / "cpu.cfs_period_us")
        if len(fields) == 2 and fields[0].isdigit():
            core_limit = min(core_limit, int(fields[0]) / int(fields[1]))
    return core_limit


def read_available_memory() -> float:
    """Return the bytes available under the most restrictive memory limit, or infinity if there is no limit."""
    available_bytes = math.inf
    for directory in _list_group_directories("memory"):
        for limit_filename, usage_filename, cache_key in _MEMORY_INTERFACES:
            limit_bytes = _read_integer(directory / limit_filename)
            if limit_bytes is None:
                continue
            usage_bytes = _read_integer(directory / usage_filename) or 0
            fields = _read_fields(directory / "memory.stat")
            statistics = dict(zip(fields[::2], fields[1::2], strict=True))
            available_bytes = min(available_bytes, limit_bytes - usage_bytes + int(statistics.get(cache_key, 0)))
    return max(0, available_bytes)


def _list_group_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's group and of its ancestors, whose limits also apply."""
    if not _MEMBERSHIP_PATH.exists():
        return
    for line in _MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        is_v2 = not controllers
        if is_v2 or controller in controllers.split(","):
            root = _MOUNT_DIRECTORY if is_v2 else _MOUNT_DIRECTORY / controller
            group_path = Path(group.lstrip("/"))
            yield from (root / path for path in (group_path, *group_path.parents))


def _read_fields(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:  # The controller is disabled, or a container does not mount this level.
        return []


def _read_integer(path: Path) -> int | None:
    fields = _read_fields(path)
    return int(fields[0]) if fields and fields[0].isdigit() else None
