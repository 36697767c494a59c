"""The state of JAX that the engine counts on, whatever the user's own code has set or done."""

import contextlib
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
