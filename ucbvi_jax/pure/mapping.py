"""How `jax.vmap` reaches the kernel, and what keeps JAX's other transformations from breaking it.

The kernel is fast on a block of runs whose tables have the runs on their last axis. JAX's own rules for `vmap` would
put them first, and are many times slower. So every mapped axis is collected, and the runs are then cut into blocks.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ucbvi_jax.engine.kernel.config import KernelConfig


class Player(Protocol):
    def config_for(self, groups: int, runs: int) -> KernelConfig:
        """For `groups` of so many `runs` each, where a group's runs have the same shared arguments."""

    def play(self, config: KernelConfig, shared: Any, own: Any) -> Any:
        """One block. `own` and the result have the runs on a first axis, and so has `shared` if the block is mixed."""


def in_blocks(player: Player, shared: Any, own: Any, rank: int = 0) -> Any:
    """Play one run, or as many as the first `rank` axes of the arrays broadcast to.

    `shared` holds what is fastest if a block has just one of it, such as the MDP. `own` holds the rest.
    """
    arrays, structure = jax.tree.flatten((shared, own))

    @jax.custom_batching.custom_vmap
    def call(arrays: list[Any]) -> Any:
        shared, own = jax.tree.unflatten(structure, arrays)
        return _play_all(player, shared, own, rank)

    @call.def_vmap
    def _(size: int, mapped: list[Any], arrays: list[Any]) -> tuple[Any, Any]:
        lifted = [x if is_mapped else x[None] for x, is_mapped in zip(arrays, mapped[0], strict=True)]
        shared, own = jax.tree.unflatten(structure, lifted)
        # The answer is this function again, so that a `vmap` further out is seen too.
        played = in_blocks(player, shared, own, rank + 1)
        return played, jax.tree.map(lambda _: True, played)

    return call(_without_derivative(arrays))


def apart_from_shard_map(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a jitted function whose loops begin from constants.

    `shard_map` refuses a loop whose carry is at first alike on all devices and then differs. So inside one, the
    function is traced on plain shapes, and its results are marked as differing wherever an argument does.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return function(*arguments)
    leaves = [jnp.asarray(leaf) for leaf in jax.tree.leaves(arguments)]
    plain = jax.tree.unflatten(jax.tree.structure(arguments), [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves])
    program, shapes = jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*plain)
    never = functools.reduce(operator.or_, (x.ravel()[:0].astype(bool).any() for x in leaves))
    results = jax.core.eval_jaxpr(program.jaxpr, program.consts, *leaves)
    return jax.tree.unflatten(jax.tree.structure(shapes), [jnp.where(never, x, x) for x in results])


def _play_all(player: Player, shared: Any, own: Any, rank: int) -> Any:
    sizes, group_sizes = _mapped_sizes((shared, own), rank), _mapped_sizes(shared, rank)
    order = sorted(range(rank), key=lambda axis: group_sizes[axis] == 1)  # the axes that tell groups apart come first
    numbers = np.arange(math.prod(sizes)).reshape(sizes)
    grouped = numbers.transpose(order).reshape(math.prod(group_sizes), -1)
    config = player.config_for(*grouped.shape)
    grouped = grouped.reshape(1, -1) if config.mixed else grouped
    # A group's last block is filled up with copies of its last run.
    blocks = np.pad(grouped, [(0, 0), (0, -grouped.shape[1] % config.block_size)], "edge").reshape(
        -1, config.block_size
    )

    def entries(array: Any, runs: Any) -> Any:
        """The array's entries for the runs with these numbers. An axis of length 1 serves all of them."""
        place = jnp.unravel_index(runs, sizes)
        index = tuple(jnp.minimum(i, size - 1) for i, size in zip(place, array.shape, strict=False))
        return array[index] if rank else jnp.broadcast_to(array, (*runs.shape, *array.shape))

    def play(runs: Any) -> Any:
        of_block = jax.tree.map(lambda x: entries(x, runs if config.mixed else runs[0]), shared)
        return player.play(config, of_block, jax.tree.map(lambda x: entries(x, runs), own))

    _, first_place = np.unique(blocks, return_index=True)
    played = lax.map(play, blocks.astype(np.int32))
    return jax.tree.map(lambda x: x.reshape(blocks.size, *x.shape[2:])[first_place.reshape(sizes)], played)


def _mapped_sizes(arrays: Any, rank: int) -> tuple[int, ...]:
    return np.broadcast_shapes((1,) * rank, *(x.shape[:rank] for x in jax.tree.leaves(arrays)))


@jax.custom_jvp
def _without_derivative(arguments: Any) -> Any:
    return arguments


@_without_derivative.defjvp
def _(arguments: Any, tangents: Any) -> Any:
    raise ValueError(
        "a run cannot be differentiated: the gradient would miss how sampled episodes and greedy choices depend on "
        "the inputs, and so be wrong. Use evolution strategies, or pass the inputs through jax.lax.stop_gradient"
    )
