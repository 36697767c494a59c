"""One job, leapt and exact, with as many runs as it takes to tell the two apart."""

import dataclasses
import os

import numpy as np

import ucbvi_jax as uj
from ucbvi_jax.cli import WHOLE_LOOPS

os.environ.setdefault("XLA_FLAGS", WHOLE_LOOPS)  # as the command does, for speed
STANDARD_ERRORS = 3


@dataclasses.dataclass
class Trial:
    label: str
    mdp: uj.MDP
    agent: uj.Agent
    episodes: int
    leap: float = 0.01
    measure: str = "regret"
    seed: int = 0
    finals: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((2, 0)))  # leapt, and exact

    @property
    def runs(self) -> int:
        return self.finals.shape[1]

    def run_to(self, runs: int) -> "Trial":
        """Add runs until there are so many."""
        job = self.mdp, self.agent, self.episodes, runs - self.runs, self.seed
        measures = [] if self.measure == "regret" else [self.measure]
        options = {"first_run": self.runs, "record": [self.episodes], "measures": measures, "progress": False}
        more = [uj.simulate(*job, leap=leap, **options).curves(self.measure)[:, -1] for leap in (self.leap, None)]
        self.finals = np.append(self.finals, more, 1)
        return self

    def settle(self, largest_error: float, first_runs: int = 32) -> "Trial":
        """Add runs until the standard error is this small."""
        self.run_to(first_runs)
        while self.error > largest_error:
            self.run_to(32 * int(self.runs * min((self.error / largest_error) ** 2, 8) / 32 + 1))
        return self

    def afresh(self) -> "Trial":
        """The same job with no runs, and other random numbers."""
        return dataclasses.replace(self, seed=self.seed + 1, finals=np.empty((2, 0)))

    @property
    def bias(self) -> float:
        """The leapt mean's excess, as a share of the exact one."""
        leapt, exact = self.finals.mean(1)
        return (leapt - exact) / (abs(exact) or 1)

    @property
    def error(self) -> float:
        """The standard error of `bias`."""
        return np.sqrt(self.finals.var(1, ddof=1).sum() / self.runs) / (abs(self.finals[1].mean()) or 1)

    @property
    def score(self) -> float:
        """By how many standard errors the bias exceeds the tolerance."""
        return (abs(self.bias) - self.leap) / max(self.error, 1e-9)

    def report(self) -> bool:
        """Prints one row, and returns whether the leaps keep their promise."""
        passed, exact = self.score <= STANDARD_ERRORS, self.finals[1].mean()
        figures = f"{self.leap:5g}{self.runs:9,}{exact:11.5g}{self.bias:+9.2%} ± {self.error:.2%}"
        print(f"{self.label:58}{figures} {'' if passed else 'MISS'}", flush=True)
        return passed
