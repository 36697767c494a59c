"""What an audit found: how often each step held, where it first failed and how much it gave away."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ucbvi_jax.analysis.proof.tally import Terms, Violation
from ucbvi_jax.analysis.saving.json_files import FORMAT_VERSION, write_json
from ucbvi_jax.results import Result

if TYPE_CHECKING:
    import pandas as pd

    from ucbvi_jax.analysis.plots import Panels


class ProofStep(NamedTuple):
    """One inequality, left <= right, as measured."""

    statement: str
    held: float  # the share of all episodes of all runs
    runs_failed: int  # runs in which it failed at least once
    first_violation: Violation | None
    left: float  # the mean over runs and episodes; for a step about a whole run, the mean at its end
    right: float
    least_slack: float  # the smallest right - left of those recorded
    algebra: bool  # whether it holds for any data, and so cannot fail
    vacuous: float  # the share of episodes in which the theorem allowed more than any policy loses; 0 for other steps

    @property
    def slack(self) -> float:
        return self.right - self.left


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Each step of the proof, as measured. `print` gives the whole account.

    Everything but `result` is in the proof's units, where rewards lie in [0, 1].
    """

    steps: dict[str, ProofStep]
    curves: dict[str, np.ndarray]  # means per episode, over the runs and each stretch that ends at `result.episodes`
    identity_error: float  # the largest |bonus + model error - cap - width| / (bonus + H)
    terms: Terms
    result: Result  # the same regret as `simulate` gives in this precision

    @property
    def runs(self) -> int:
        return len(self.result.regret)

    @property
    def totals(self) -> dict[str, float]:
        """Per run: regret, width = bonus + model_error - cap, and the exploring episodes' number and regret."""
        lengths = np.diff(self.result.episodes, prepend=0)
        return {name: float(lengths @ curve) for name, curve in self.curves.items() if curve.ndim == 1}

    @property
    def notes(self) -> list[str]:
        """Reasons why the figures may not mean what they seem to."""
        notes = self.result.notes
        if vacuous := self.terms.vacuous_episodes:
            when = "throughout" if vacuous == self.terms.episodes else f"up to episode {vacuous:,}"
            notes.append(f"The theorem's bound is vacuous {when}: it exceeds what the worst policy would lose.")
        low, high = self.terms.mdp.reward_range
        if (low, high) != (0, 1):
            notes.append(f"Rewards from {low:g} to {high:g} are mapped onto [0, 1], as the proof assumes.")
        return notes

    def __repr__(self) -> str:
        failed = ", ".join(name for name, step in self.steps.items() if step.runs_failed) or "none"
        facts = f"{self.terms.mdp.name}, {self.runs:,} runs of {self.terms.episodes:,} episodes"
        return "\n".join([f"Audit({facts}, steps that failed: {failed})", *self.notes])

    def __str__(self) -> str:
        from ucbvi_jax.analysis.proof.text import as_text

        return as_text(self)

    def to_frame(self) -> pd.DataFrame:
        """One row per step."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.to_dict()["steps"], orient="index")

    def to_dict(self) -> dict[str, Any]:
        """The findings and settings, without the curves, as plain Python values."""

        def plain(step: ProofStep) -> dict[str, Any]:
            first = step.first_violation._asdict() if step.first_violation else None
            return {**step._asdict(), "first_violation": first, "slack": step.slack}

        return {
            "format": FORMAT_VERSION,
            "steps": {name: plain(step) for name, step in self.steps.items()},
            "totals": self.totals,
            "identity_error": self.identity_error,
            **{name: getattr(self.terms, name) for name in ("episodes", "delta", "epsilon")},
            "runs": self.runs,
            "notes": self.notes,
            **self.result.settings,
        }

    def plot(self, ax: Panels | None = None, **style: Any) -> Any:
        """Draw how tight each step is, the parts of the bound, and who explores. Returns the new figure, or else `ax`.

        Args:
            ax: Axes for the first panel alone, or a list for up to three. By default a new figure has all three.
            style: matplotlib's line properties, such as `linewidth`.
        """
        from ucbvi_jax.analysis.proof_plots import plot_audit

        return plot_audit(self, ax, style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict()` as JSON. `load` reads it."""
        write_json(path, self.to_dict())
