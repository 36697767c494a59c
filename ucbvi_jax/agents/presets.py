"""Published variants of UCBVI. Each takes `scale` and `delta` first, and then the options of `UCBVI` by name."""

from collections.abc import Callable
from typing import Any

from ucbvi_jax import bonuses
from ucbvi_jax.agents.ucbvi import UCBVI
from ucbvi_jax.batched.parameters import built_in


@built_in
class UCBVI_CH(UCBVI):
    """Azar, Osband and Munos 2017, with the Chernoff-Hoeffding bonus."""

    bonus: Callable[..., Any] = bonuses.AzarHoeffding()
    counts: str = "pooled"
    monotone: bool = True
    scale_comes_first = True


@built_in
class UCBVI_BF(UCBVI_CH):
    """Azar, Osband and Munos 2017, with the Bernstein-Freedman bonus."""

    bonus: Callable[..., Any] = bonuses.AzarBernstein()


@built_in
class UCBVI_Refined(UCBVI_CH):
    """UCBVI-BF with the smaller constants of Drago, Mussi and Metelli 2025."""

    bonus: Callable[..., Any] = bonuses.RefinedBernstein()


@built_in
class EQO(UCBVI):
    """Lee and Oh 2025, with the bonus c / n. It is not optimistic, by design."""

    bonus: Callable[..., Any] = bonuses.Inverse()
    counts: str = "pooled"
    scale_comes_first = True
