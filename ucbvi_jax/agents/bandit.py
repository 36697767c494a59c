"""UCB for K-armed bandits: UCBVI with one state, one stage, learned rewards and no cap."""

from ucbvi_jax.agents.ucbvi import UCBVI
from ucbvi_jax.batched.parameters import built_in


@built_in
class UCB(UCBVI):
    """Pull each arm once, then the one with the largest mean + sqrt(ln(K T / delta) / n).

    That is the Hoeffding bonus at S = H = 1, so `scale` and `delta` (default 1 / T) are the bonus's own.
    """

    rewards: str = "learned"
    cap: str = "none"
