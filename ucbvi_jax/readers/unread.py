"""What the name of a column, array or attribute says about the MDP. One that matters is applied or refused."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ucbvi_jax import checks

# Names that are applied, as `plain` spells them.
ENDING_NAMES = (
    "terminated terminal done terminals dones terminates termination terminations isterminated isterminal isdone "
    "episodeend episodeends episodedone endofepisode endsepisode"
)
TERMINAL_NAMES = f"{ENDING_NAMES} terminalstate terminalstates terminalmask"
START_DISTRIBUTION_NAMES = (
    "isd initialstatedistrib initialstatedistribution initialstatedist initialdistribution initialdist initdist "
    "initstatedist startdistribution startdist startstatedistribution startstatedist startprobability "
    "startprobabilities startprob startprobs initialprobability initialprobabilities initialprob initialprobs"
)
START_NAMES = f"{START_DISTRIBUTION_NAMES} start startstate startingstate init initstate initial initialstate"
START_SYMBOLS = "s0 p0 d0 mu mu0 rho rho0"
DISCOUNT_NAMES = "discount gamma γ discountfactor"
TRUNCATION_NAMES = "truncated truncation truncations istruncated timeout timeouts"

# For each option: what a name may be doing, the parts of a plain name that say so, and the whole words that do.
_SIGNS = {
    "discount": ("discount the rewards", r"discount|gamma|γ", "beta disc"),
    "terminal": (
        "end episodes",
        r"termina|absorb|truncat|timeout|timelimit|^(is|has|not|episode|game|next)(done|end|final|last|goal|over)"
        r"|^(end|final|done|goal|sink)(state|flag|mask)|^(end|last)(s|of|in)?episode",
        "done dones end ends ended ending final finished term stop stops sink continue continues",
    ),
    "start": (
        "give the start",
        r"(start|starting|init|initial|first|reset|begin)(state|dist|prob|pos|cell|obs)|^is(start|init|first)"
        r"|^(s|x|p|d|b|mu|nu|rho|pi)(0|init|start)$|^(mu|rho)$",
        "start starts starting init initial isd begin",
    ),
    "available": (
        "rule out actions",
        r"(legal|valid|allowed|available|feasible|forbidden)action|actionmask",
        "mask masks legal illegal allowed forbidden available unavailable feasible infeasible",
    ),
}
_NOT_STARTS = {"time", "date", "q", "v", "value", "values", "policy"}  # as in start_time and Q_init
_EFFECTS = {option: effect for option, (effect, _, _) in _SIGNS.items()}


def plain(name: str) -> str:
    """In lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def is_among(name: str, plain_names: str) -> bool:
    return plain(name) in plain_names.split()


def meaning(name: str) -> str | None:
    """The option that something of this name seems to set, if any."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    for option, (_, parts, whole_words) in _SIGNS.items():
        has_word = words.intersection(whole_words.split()) and not (option == "start" and words & _NOT_STARTS)
        if has_word or re.search(parts, plain(name)):
            return option
    return None


def refuse(kind: str, names: Iterable[str], ways: Mapping[str, str], settled: Collection[str]) -> None:
    """Refuse a name that seems to set an option which is not `settled`. `ways` say how to apply it, by option."""
    for name in names:
        if (option := meaning(name)) and option not in settled:
            raise ValueError(
                f"the {kind} {name!r} seems to {_EFFECTS[option]}, but would not be read. "
                f"{ways[option].format(name=name)}. To leave it out, pass ignore={name!r}"
            )


def ignored(ignore: str | Sequence[str], names: Sequence[str]) -> list[str]:
    """The option `ignore` as a list, once it is known to hold only the file's own names."""
    listed = list(ignore) if isinstance(ignore, list | tuple | set) else [ignore]
    for name in listed:
        checks.one_of("name to ignore", str(name), filter(None, names))
    return list(map(str, listed))
