"""Checks on what users type. Each raises a ValueError that names the cause."""

import contextlib
import contextvars
import difflib
import math
import numbers
import sys
from collections.abc import Iterable, Iterator
from typing import Any

_traced_conditions: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("conditions", default=None)


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int. A float such as 1e6 is accepted if it is whole."""
    refuse_traced(name, value)
    value = _unwrapped(value)
    if not _is_finite_number(value) or value != int(value) or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def number(name: str, value: Any, least: float = 0, most: float = math.inf, *, above: bool = False) -> float:
    """Return `value` as a finite float in [least, most], or in (least, most] if `above`.

    A number that JAX is tracing has no value yet, so it passes only within `collecting_traced`.
    """
    if is_traced(value) and (conditions := _traced_conditions.get()) is not None:
        conditions.append((value > least if above else value >= least) & (value <= most) & (abs(value) < math.inf))
        return value
    refuse_traced(name, value)
    value = _unwrapped(value)
    if not _is_finite_number(value) or not least <= value <= most or (above and value == least):
        interval = f"{'(' if above else '['}{least:g}, {most:g}]"
        raise ValueError(f"{name} must be a finite number in {interval}, not {value!r}")
    return float(value)


@contextlib.contextmanager
def collecting_traced() -> Iterator[list[Any]]:
    """Gives a list, to which each check of a traced number adds a traced flag that says whether it passes."""
    outer = _traced_conditions.get()
    conditions = [] if outer is None else outer
    token = _traced_conditions.set(conditions)
    try:
        yield conditions
    finally:
        _traced_conditions.reset(token)


def is_traced(value: Any) -> bool:
    jax = sys.modules.get("jax")  # importing it is slow, and nothing can be traced until someone has
    return jax is not None and isinstance(value, jax.core.Tracer)


def refuse_traced(name: str, value: Any) -> None:
    """For what is used on the host. `value` may be any pytree."""
    if jax := sys.modules.get("jax"):
        for leaf in jax.tree.leaves(value):
            if is_traced(leaf):
                raise ValueError(
                    f"{name} is being traced by JAX. Under jit, vmap or scan, use ucbvi_jax.pure and its Tables"
                )
            if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
                raise ValueError(f"{name} cannot be a PRNG key. To run from one, use ucbvi_jax.pure")


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}")


def one_of(name: str, value: Any, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        nearest = difflib.get_close_matches(str(value).lower(), choices, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"unknown {name} {value!r}.{hint} Choices: {', '.join(choices) or 'none'}")


def readable_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _unwrapped(value: Any) -> Any:
    """A NumPy or JAX scalar as a Python number."""
    return value.item() if getattr(value, "shape", None) == () else value


def _is_finite_number(value: Any) -> bool:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_real and (isinstance(value, int) or math.isfinite(value))
