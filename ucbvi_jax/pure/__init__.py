"""The engine as pure functions for one run, to use inside your own `jit`, `vmap` and `scan`. See docs/pure.md."""

from ucbvi_jax.pure.functions import EpisodeRecord, init, run, step
from ucbvi_jax.pure.state import State
from ucbvi_jax.pure.tables import Tables

__all__ = ["EpisodeRecord", "State", "Tables", "init", "run", "step"]
