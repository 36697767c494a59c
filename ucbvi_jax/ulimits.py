"""The limits that `ulimit` puts on this process's memory. Clusters often set them on login nodes."""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from ucbvi_jax.checks import readable_bytes

# What JAX reserves for its libraries, threads and compiler: a fixed number of bytes, and more for each core.
RESERVED = {"ulimit -v": (1.6e9, 0.2e9), "ulimit -d": (0.5e9, 0.1e9)}


class Limit(NamedTuple):
    command: str  # the one that sets it
    allowed: int
    used: int
    reserved: int  # by JAX, once it has run a small job


def limits() -> Iterator[Limit]:
    """Those that are set. Only Linux enforces them."""
    if sys.platform != "linux":
        return
    process, cores = psutil.Process(), len(os.sched_getaffinity(0))
    for command, kind, field in (("ulimit -v", psutil.RLIMIT_AS, "vms"), ("ulimit -d", psutil.RLIMIT_DATA, "data")):
        allowed, (fixed, per_core) = process.rlimit(kind)[0], RESERVED[command]
        if allowed != psutil.RLIM_INFINITY:
            yield Limit(command, allowed, getattr(process.memory_info(), field), int(fixed + per_core * cores))


def require_room_for_jax() -> None:
    """Under too low a limit JAX hangs or aborts the process as it starts, with no error that could be caught."""
    for limit in limits():
        if limit.allowed < limit.reserved:
            raise ValueError(
                f"`{limit.command}` allows {readable_bytes(limit.allowed)}, and JAX needs "
                f"{readable_bytes(limit.reserved)} to start: raise that limit"
            )


def free_bytes() -> list[int]:
    """What each limit leaves for a job's own arrays."""
    return [max(limit.allowed - max(limit.used, limit.reserved), 0) for limit in limits()]


def note() -> str:
    """Words to end a message about free memory with, if a limit may be the cause."""
    return "".join(f" (`{limit.command}` allows {readable_bytes(limit.allowed)} in all)" for limit in limits())
