"""What the arguments mean that `simulate` shares with the functions built on it, written once."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

MEANINGS = {
    "mdp": "The problem, or a list of MDPs with the same S, A and H.",
    "agent": "The algorithm, such as `UCBVI(scale=0.01)`.",
    "episodes": "N, the length of each run.",
    "runs": "How many independent runs to make.",
    "seed": "Picks the random numbers.",
    "leap": "A tolerance such as 0.01, to hold each plan for many episodes. None simulates every episode exactly.",
    "record": "How many log-spaced episodes to record, or the episodes themselves. The last is always kept.",
    "measures": 'What to record beside regret: names such as "switches" and "visits", or functions of a snapshot.',
    "first_run": "The number of the first run, to add runs to earlier ones.",
    "device": '"auto" (a GPU if JAX sees one and the job does not leap), "cpu" or "gpu".',
    "precision": '"auto" (float32 where it can hold the job), "float32" or "float64".',
    "layout": '"dense" or "packed", to overrule the choice of storage.',
    "progress": "False hides the bar.",
}


def describes_arguments(function: Function) -> Function:
    """Complete a docstring's closing "Args:" list with the shared arguments that it does not describe itself."""
    text = inspect.getdoc(function) or ""
    if "\nArgs:\n" not in text:
        text += "\n\nArgs:"
    for name in inspect.signature(function).parameters:
        if name in MEANINGS and f"\n    {name}: " not in text:
            text += f"\n    {name}: {MEANINGS[name]}"
    function.__doc__ = text
    return function
