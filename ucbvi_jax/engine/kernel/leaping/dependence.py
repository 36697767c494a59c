"""How a traced function uses the episode number and the counts, followed through its jaxpr one operation at a time.

A leap lets both grow by a small share. That is harmless in a logarithm or a power. It is not in `episode % 1000`, or
in `episode < 50`, which single out episodes that a leap could step over.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

PERIODIC = {"rem": "a remainder", "sin": "a sine", "cos": "a cosine", "tan": "a tangent"}
LOGARITHMS = {"log", "log2", "log1p"}
# After these, a small relative change is still a small relative change.
SMOOTH = {
    "add",
    "mul",
    "div",
    "max",
    "min",
    "sqrt",
    "rsqrt",
    "cbrt",
    "square",
    "reduce_sum",
    "reduce_max",
    "reduce_min",
}
MOVES = {"broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather", "reshape"}
MOVES |= {"scatter", "select_n", "slice", "squeeze", "stack", "stop_gradient", "transpose", "unstack"}
LARGEST_POWER, LARGEST_OFFSET = 4, 2  # as in ln(episode^4) and ln(episode - 1)


class Dependence(NamedTuple):
    """What an array was computed from."""

    counts: bool = False
    episode: bool = False
    outside_logarithm: bool = False  # whether the episode number entered by any way but a logarithm


EPISODE, COUNTS = Dependence(episode=True, outside_logarithm=True), Dependence(counts=True)


class Abrupt(NamedTuple):
    """A use that a leap could step over."""

    source: str  # "episode" or "counts"
    operation: str


def follow(program: Any, arguments: Sequence[Dependence], found: list[Abrupt]) -> list[Dependence]:
    """What each output of a jaxpr depends on. Abrupt uses are added to `found`."""
    jaxpr = getattr(program, "jaxpr", program)
    known = dict(zip(jaxpr.invars, arguments, strict=True))

    def of(atom: Any) -> Dependence:
        return Dependence() if isinstance(atom, Literal) else known.get(atom, Dependence())

    for step in jaxpr.eqns:
        known.update(zip(step.outvars, _outputs(step, [of(atom) for atom in step.invars], found), strict=True))
    return [of(atom) for atom in jaxpr.outvars]


def _outputs(step: Any, inputs: list[Dependence], found: list[Abrupt]) -> list[Dependence]:
    """The body of a loop is followed for one pass, which meets every operation in it."""
    name, params, joint = step.primitive.name, step.params, _joined(inputs)
    bodies = [value for value in params.values() if isinstance(value, Jaxpr | ClosedJaxpr)]
    if name == "while":
        tested, held = params["cond_nconsts"], params["body_nconsts"]
        condition = follow(params["cond_jaxpr"], inputs[:tested] + inputs[tested + held :], found)
        after = follow(params["body_jaxpr"], inputs[tested:], found)
        return [_joined([*condition, *pair]) for pair in zip(inputs[tested + held :], after, strict=True)]
    if name == "cond":
        branches = [follow(branch, inputs[1:], found) for branch in params["branches"]]
        return [_joined([inputs[0], *outputs]) for outputs in zip(*branches, strict=True)]
    if params.get("name") == "floor_divide":  # JAX computes it from a remainder, but it only ever rises
        name = "floor_divide"
    elif name in ("scan", "jit", "closed_call", "custom_jvp_call", "custom_vjp_call"):
        return follow(bodies[0], inputs, found)

    # Once the number is mixed with counts it is part of a value, and values are compared in every plan.
    if joint.episode and (name in PERIODIC or not (joint.counts or _is_smooth(name, step, inputs))):
        found.append(Abrupt("episode", PERIODIC.get(name, f"the operation `{name}`")))
    elif joint.counts and name in PERIODIC:
        found.append(Abrupt("counts", PERIODIC[name]))
    return [joint._replace(outside_logarithm=False) if name in LOGARITHMS else joint] * len(step.outvars)


def _is_smooth(name: str, step: Any, inputs: list[Dependence]) -> bool:
    literals = [float(np.max(atom.val)) for atom in step.invars if isinstance(atom, Literal)]
    if name == "convert_element_type":
        return bool(jnp.issubdtype(step.params["new_dtype"], jnp.floating))
    if name in ("pow", "integer_pow"):
        in_exponent = name == "pow" and inputs[1].episode
        return not in_exponent and all(abs(power) <= LARGEST_POWER for power in [step.params.get("y", 0), *literals])
    if name in ("add", "sub", "neg") and _joined(inputs).outside_logarithm:
        # A difference such as N - episode can be tiny, and then doubles within a leap.
        if name == "add":
            return all(literal >= -LARGEST_OFFSET for literal in literals)
        return name == "sub" and inputs[0].episode and any(literal <= LARGEST_OFFSET for literal in literals)
    return name in SMOOTH | MOVES | LOGARITHMS | {"sub", "neg"}


def _joined(parts: Iterable[Dependence]) -> Dependence:
    return Dependence(*(any(flags) for flags in zip(Dependence(), *parts, strict=True)))
