"""Walks on a map, with the actions left, right, down and up."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.envs.classic import built_in
from ucbvi_jax.grid_map import FLOOR, GOAL, GridMap
from ucbvi_jax.mdp import MDP, check_sizes
from ucbvi_jax.options import takes_options
from ucbvi_jax.readers.drawn_grid import read_layout, read_layout_file

FOUR_ROOMS = """
    #############
    #S....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #.....#.....#
    ##.####.....#
    #.....###.###
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#....G#
    #############
"""


@takes_options
def grid(rows: int = 10, columns: int = 5, horizon: int = 100, success: float = 0.85, **options: Any) -> MDP:
    """Go left, right, down or up to the far corner, which pays 1.

    A move slips to another neighbour with probability 1 - success. A move into a wall stays put.

    Args:
        rows, columns: The size of the grid.
        horizon: H.
        success: The chance that a move goes where it was meant to.
    """
    rows, columns = checks.whole_number("rows", rows, least=2), checks.whole_number("columns", columns, least=2)
    S, A, H = check_sizes(rows * columns, 4, horizon)
    grid_map = GridMap((FLOOR * columns,) * (rows - 1) + (FLOOR * (columns - 1) + GOAL,))
    state, action, _ = np.ogrid[:S, :A, :1]
    successor, p = _moves(grid_map, success)
    return built_in("grid", (S, A, H), state, action, successor, p, state == S - 1, grid_map=grid_map, **options)


@takes_options
def maze(
    layout: str | Sequence[str] | None = None,
    horizon: int = 100,
    success: float = 0.85,
    *,
    file: str | os.PathLike[str] | None = None,
    goal_ends: bool = False,
    **options: Any,
) -> MDP:
    """A grid drawn in text: # is a wall, . floor, S a start and G a goal, which holds the agent and pays 1 a step.

    The cells that are not walls are the states, in reading order. Moves are those of `grid`.

    Args:
        layout: Lines of text, or a list of rows.
        horizon: H.
        success: The chance that a move goes where it was meant to.
        file: A text file that holds the layout.
        goal_ends: If True, a goal pays 1 once and ends the episode.
    """
    if file is not None and layout is None:
        layout = read_layout_file(Path(str(file)).expanduser())
    elif file is not None or layout is None:
        raise ValueError("a maze needs either a layout, such as layout=[S.#,..G], or file=NAME")
    checks.flag("goal_ends", goal_ends)
    grid_map, starts = read_layout(layout)
    S, A, H = check_sizes(len(starts), 4, horizon)
    state, action, _ = np.ogrid[:S, :A, :1]
    successor, p = _moves(grid_map, success)
    at_goal = grid_map.states_marked(GOAL)[state]
    successor = np.where(at_goal, state, successor)
    options = {"start": starts / starts.sum(), "terminated": at_goal & goal_ends, **options}
    return built_in("maze", (S, A, H), state, action, successor, p, at_goal, grid_map=grid_map, **options)


@takes_options
def four_rooms(horizon: int = 40, success: float = 0.85, *, goal_ends: bool = False, **options: Any) -> MDP:
    """A `maze` of four rooms and four doors, with 104 states. The goal is 20 moves from the start.

    Args:
        horizon: H.
        success: The chance that a move goes where it was meant to.
        goal_ends: If True, the goal pays 1 once and ends the episode.
    """
    return maze(FOUR_ROOMS, horizon, success, goal_ends=goal_ends, **{"name": "four_rooms", **options})


def _moves(grid_map: GridMap, success: float) -> tuple[np.ndarray, np.ndarray]:
    """The state that lies in each direction, (S, 1, 4), and each action's chance of going that way, (S, 4, 4)."""
    success = checks.number("success", success, most=1)
    row, column = grid_map.cells.T + 1  # within a border of walls
    numbers = np.full(np.add(grid_map.letters.shape, 2), -1)
    numbers[row, column] = np.arange(len(row))
    neighbour = np.stack([numbers[row + down, column + right] for down, right in grid_map.steps], -1)[:, None]
    state, action, move = np.ogrid[: len(row), :4, :4]
    is_open = neighbour >= 0
    other_ways = is_open.sum(-1, keepdims=True) - 1
    slip = is_open * (1 - success) / np.maximum(other_ways, 1)
    can_slip = is_open.swapaxes(1, 2) & (other_ways > 0)
    p = np.where(can_slip, np.where(move == action, success, slip), move == action)
    return np.where(is_open, neighbour, state), p
