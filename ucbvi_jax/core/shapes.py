"""Checks on the shapes of arguments. They read no values, so under `jax.jit` they add nothing to the program."""

from typing import Any

import numpy as np

# The axes of each argument, by its name.
AXES = {
    "transitions": "H S A S",
    "counts": "H S A S",
    "rewards": "H S A",
    "policy": "H S A",
    "start": "S",
    "actions": "H",
    "states": "H+1",
}


def check_shapes(**arguments: Any) -> None:
    """Each argument must have its `AXES`, and all must agree on H, S and A."""
    sizes: dict[str, int] = {}
    for name, array in arguments.items():
        axes, shape = AXES[name].split(), np.shape(array)
        known = "".join(f", {axis} = {sizes[axis]}" for axis in dict.fromkeys(axes) if axis in sizes)
        for axis, length in zip(axes, shape, strict=False):
            sizes.setdefault(axis, length)
        if shape != tuple(sizes.get(axis) for axis in axes):
            hint = ". It holds probabilities: for state s, pass jax.nn.one_hot(s, S)" if name == "start" else ""
            raise ValueError(f"{name} has shape {shape}, which is not ({','.join(axes)}){known}{hint}")
        if "H" in sizes:
            sizes["H+1"] = sizes["H"] + 1


def check_fills(axes: str, shape: tuple[int, ...], **arguments: Any) -> None:
    """Each argument must broadcast to a table with these axes and this shape."""
    for name, array in arguments.items():
        own = np.shape(array)
        lengths = zip(reversed(own), reversed(shape), strict=False)
        if len(own) > len(shape) or any(length not in (1, full) for length, full in lengths):
            raise ValueError(f"{name} has shape {own}, which does not broadcast to {axes} = {shape}")
        if len(own) == 1 and own[0] > 1 and own[0] in shape[:-1]:
            raise ValueError(f"{name} has shape {own}, which fits several axes of {axes} = {shape}: add the others")


def check_broadcast(**arguments: Any) -> None:
    """The arguments of a formula that works entry by entry must broadcast together."""
    shapes = {name: np.shape(array) for name, array in arguments.items()}
    try:
        np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"these shapes do not broadcast together: {listed}") from None
