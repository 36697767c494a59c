"""Opening whatever a `save` method wrote."""

import os
from typing import Any

from ucbvi_jax import checks, results
from ucbvi_jax.analysis.saving.json_files import read_json


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved `Result`, `Comparison` or `Tuning`. A saved check or audit comes back as its `to_dict()`.

    No file is ever run as code, so a tuning's `agent` is None. Its `result.settings["agent"]` describes the winner.

    Args:
        path: A file written by a `save` method, or by a command's `--out`.
    """
    with open(path, "rb") as file:
        if file.read(1) == b"{":
            return read_json(path)
    stored = results.read(path)
    if isinstance(stored, results.Result):
        return stored
    # These import JAX, which a plain result should not wait for.
    from ucbvi_jax.analysis.comparing.comparison import Comparison
    from ucbvi_jax.analysis.comparing.tuning import Tuning

    builders = {"comparison": Comparison.from_group, "tuning": Tuning.from_group}
    checks.one_of(f"kind of results in {path}:", stored.kind, builders)
    return builders[stored.kind](stored)
