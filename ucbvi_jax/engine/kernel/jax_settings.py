"""The state of JAX that the engine counts on, whatever the user's own code has set or done."""

import contextlib
import functools
import os
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def engine_settings(precision: str) -> Iterator[None]:
    """Within this, and in this thread alone, the type `float` means `precision` to JAX."""
    with (
        jax.enable_x64(precision == "float64"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard_host_to_device("allow"),
        jax.transfer_guard_device_to_host("allow"),
        jax.debug_nans(False),  # NaN marks an invalid policy, for which the engine has a message of its own
        jax.debug_infs(False),  # -inf marks an unavailable action
        jax.disable_jit(False),
    ):
        yield


def refuse_forked_process() -> None:
    """A fork does not copy JAX's threads, so the child would wait for them for ever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "this process was forked after a simulation, and JAX cannot run in it: start workers with "
            'multiprocessing.get_context("spawn"). One call to simulate already uses every core'
        )


_first_process = functools.cache(os.getpid)
