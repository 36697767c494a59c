"""The options that every source of an MDP takes, written once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from ucbvi_jax import checks

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")


@dataclasses.dataclass(frozen=True)
class Options:
    """Options for every source:
    start: A state's number or name, one probability per state, or a dict from states to probabilities.
        By default the source's own, or else the first state.
    terminal: States that end the episode: numbers, names or a Boolean mask.
    terminal_pays: Whether a terminal state first pays its own reward, once. By default it does, but you must say
        if the table also pays that reward for entering the state.
    discount: From 0 to 1. The rewards of stage h = 0, 1, ... are multiplied by discount^h.
    reward_range: (low, high), which agents see as [0, 1]. By default [0, 1] if it holds the rewards, or else
        the least and the greatest.
    noise: "none", "bernoulli" (each reward is one end of the range) or "gaussian". The table gives the means.
    noise_scale: The standard deviation of Gaussian noise, by default 1.
    name: The label in results and plots.
    state_names, action_names: One name for each state, and for each action.
    """

    start: Any = 0
    terminal: Any = None
    terminal_pays: bool | None = None
    discount: Any = None
    reward_range: tuple[float, float] | None = None
    noise: str | None = None
    noise_scale: float | None = None
    name: str = "mdp"
    state_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None


SHARED = tuple(field.name for field in dataclasses.fields(Options))


def describes_options(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """Add the shared options to what `help` says about a function."""
    function.__doc__ = f"{inspect.getdoc(function)}\n\n" + str(inspect.getdoc(Options)).replace("\n", "\n    ")
    return function


def takes_options(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """For a function whose `**options` are the shared ones: describe them, and refuse others in its name."""
    known = option_names(function)

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Made:
        for key in options:
            checks.one_of(f"option of {function.__name__}", key, known)
        return function(*arguments, **options)

    return describes_options(checked)


def option_names(function: Callable[..., Any]) -> list[str]:
    """The function's own keywords, then the shared options."""
    parameters = inspect.signature(function).parameters.values()
    return [*(p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)), *SHARED]
