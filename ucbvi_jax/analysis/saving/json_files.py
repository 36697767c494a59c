"""Strict JSON, as the checks of scaling and exponents, the audit and `--json` write it."""

import json
import math
import os
from typing import Any

from ucbvi_jax.files import atomic_write

FORMAT_VERSION = 1  # of a saved check of scaling or exponents, or audit


def to_json(facts: dict[str, Any], indent: int | None = None) -> str:
    return json.dumps(_strict(facts), allow_nan=False, indent=indent)


def write_json(path: str | os.PathLike[str], facts: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(to_json(facts, indent=1).encode())


def read_json(path: str | os.PathLike[str]) -> dict[str, Any]:
    """One check or audit, or the several that a command saved under "agents" or "audits"."""
    try:
        with open(path, "rb") as file:
            facts = json.load(file)
        parts = facts["agents"].values() if "agents" in facts else facts.get("audits", [facts])
        newest = max(part["format"] for part in parts)
        if newest > FORMAT_VERSION:
            raise ValueError(f"it has format {newest}, which needs a newer ucbvi_jax")
        if not all("verdict" in part or "steps" in part for part in parts):
            raise ValueError("it has neither a verdict nor steps")
    except KeyError as error:
        raise ValueError(f"{path} is not a saved scaling check or audit: it lacks {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as a scaling check or an audit: {error}") from error
    return facts


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
