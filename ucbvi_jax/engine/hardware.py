"""Devices, cores and memory."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import psutil

from ucbvi_jax import checks

DEVICES = ("auto", "cpu", "gpu")
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller: versions 2 and 1


def find_devices(choice: str) -> list[Any]:
    """This machine's devices of the chosen kind. "auto" is the GPUs if JAX sees any."""
    checks.one_of("device", choice, DEVICES)
    if choice == "auto":
        choice = "gpu" if jax.default_backend() == "gpu" else "cpu"
    try:
        return jax.local_devices(backend=choice)
    except RuntimeError as error:
        raise ValueError(f'JAX sees no {choice.upper()}; a GPU needs the extra "cuda" and an NVIDIA driver') from error


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_host_bytes() -> int:
    """What is free on the machine, and within any limit that Slurm or a container has set."""
    held = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(max(limit - held, 0) for limit in _memory_limits())])


def free_bytes(device: Any) -> int:
    if device.platform == "cpu":
        return free_host_bytes()
    stats = device.memory_stats()
    return stats["bytes_limit"] - stats["bytes_in_use"]


def _memory_limits() -> Iterator[int]:
    """Those of this process's Linux control groups, and of the groups above them."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in LIMIT_FILES:
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((GROUPS / controller / group / LIMIT_FILES[controller]).read_text())
