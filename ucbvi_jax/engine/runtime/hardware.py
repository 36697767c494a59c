"""Devices, cores and memory."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil

from ucbvi_jax import checks, ulimits

DEVICES = ("auto", "cpu", "gpu")
# Slurm sets these in a job that asked for GPUs.
SLURM_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS_PER_NODE")
UNREPORTED_BYTES = 4 * 10**9  # taken to be free on a GPU whose allocator keeps no statistics
OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "can't start new thread")  # in the messages of JAX, and of Python
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class _GroupFiles(NamedTuple):
    """What one version of Linux's control groups calls things."""

    memory_limit: str
    memory_used: str
    file_cache: tuple[str, ...]  # lines of memory.stat
    cpu_quota: tuple[str, ...]  # between them, these hold the quota and then its period


_VERSION_1 = _GroupFiles(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
    ("cpu.cfs_quota_us", "cpu.cfs_period_us"),
)
_VERSION_2 = _GroupFiles("memory.max", "memory.current", ("active_file", "inactive_file"), ("cpu.max",))


def device_for(choice: str, leap: float | None) -> str:
    """For leaping, "auto" is the CPU: a leap is hundreds of tiny kernels, and no GPU has been timed on them."""
    return "cpu" if leap and choice == "auto" else choice


def find_devices(choice: str) -> list[Any]:
    """This machine's devices of the chosen kind. "auto" is the GPUs if JAX sees any, or if Slurm was asked for any."""
    checks.one_of("device", choice, DEVICES)
    ulimits.require_room_for_jax()
    if choice == "auto" and any(_slurm_names_a_gpu(variable) for variable in SLURM_GPUS):
        choice = "gpu"
    try:
        if choice == "cpu" or jax.default_backend() != "gpu":
            # Only when asked for "cuda" by name does JAX say why that did not start.
            return jax.local_devices(backend="cuda" if choice == "gpu" else "cpu")
        return jax.local_devices(backend="gpu")
    except RuntimeError as error:
        wanted = "CPU" if choice == "cpu" else "GPU"
        advice = 'A GPU needs an NVIDIA driver and the extra "cuda" or "cuda12"; the device "cpu" does without'
        raise ValueError(f"JAX sees no {wanted} ({error}). {advice}") from error


def cores() -> int:
    """Those that this process may run on, or fewer if a container rations their time."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_core_quotas()])


def free_host_bytes() -> int:
    """What is free on the machine, and within any limit that Slurm, a container or `ulimit` has set."""
    return min([psutil.virtual_memory().available, *_free_in_groups(), *ulimits.free_bytes()])


def free_bytes(device: Any) -> int:
    if device.platform == "cpu":
        return free_host_bytes()
    stats = device.memory_stats() or {}
    return (stats.get("bytes_limit") or UNREPORTED_BYTES) - stats.get("bytes_in_use", 0)


@contextlib.contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Memory can still run out after a job was checked, as when another process takes it."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in OUT_OF_MEMORY):
            raise ValueError(f"the job ran out of memory{ulimits.note()}: {error}") from error
        raise


def _slurm_names_a_gpu(variable: str) -> bool:
    """The first two variables list the GPUs' numbers, which start at 0. The others count them."""
    value = os.environ.get(variable, "")
    return bool(value) and (value != "0" or variable in SLURM_GPUS[:2])


def _core_quotas() -> Iterator[int]:
    for group, files in _groups("cpu"):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(word) for name in files.cpu_quota for word in (group / name).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def _free_in_groups() -> Iterator[int]:
    for group, files in _groups("memory"):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            limit = int((group / files.memory_limit).read_text())
            yield max(limit - _held(group, files), 0)


def _held(group: Path, files: _GroupFiles) -> int:
    """The memory of all the group's processes, without cached files, which the kernel gives up when asked."""
    try:
        used = int((group / files.memory_used).read_text())
    except OSError:
        return psutil.Process().memory_info().rss
    with contextlib.suppress(OSError):
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(stats.get(name, 0)) for name in files.file_cache)
    return used


def _groups(controller: str) -> Iterator[tuple[Path, _GroupFiles]]:
    """The folders of this process's control groups, and of the groups above them."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 has one tree, with no name
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                yield GROUPS / controllers / group, _VERSION_1 if controllers else _VERSION_2


def refuse_forked_process() -> None:
    """A fork does not copy JAX's threads, so the child would wait for them for ever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "this process was forked after a simulation, and JAX cannot run in it: start workers with "
            'multiprocessing.get_context("spawn"). One call to simulate already uses every core'
        )


_first_process = functools.cache(os.getpid)
