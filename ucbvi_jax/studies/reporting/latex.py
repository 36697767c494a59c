"""Text, numbers and tables as LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

from ucbvi_jax.analysis.comparing.finals import rounded

LONG_TABLE = 55  # lines at single spacing; a longer table breaks across pages
ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, [ and * would be read as its options
    "*": "{*}",
    "-": "{-}",
    "√": r"$\surd$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "−": "$-$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}


def text(words: str, maths: bool = False) -> str:
    """Text that LaTeX prints as it is, but for what stands between dollar signs if `maths` is asked for."""
    if maths:
        parts = re.split(r"(\$[^$]+\$)", words)
        return "".join(part if place % 2 else text(part) for place, part in enumerate(parts))
    return "".join(ESCAPES.get(letter) or _greek(letter) or letter for letter in re.sub(r"\s+", " ", words))


def interval(value: float, low: float, high: float, sign: str = "") -> str:
    """A value, with the ends of its interval below and above it."""
    middle, *ends = (number.replace(",", "{,}") for number in rounded(value, low, high, sign))
    return rf"${middle}\,_{{{ends[0]}}}^{{{ends[1]}}}$" if ends else f"${middle}$"


def row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def table(
    columns: str, head: str, body: Sequence[str], notes: Sequence[str], comments: Sequence[str], spacing: float
) -> str:
    """A table to `\\input`, in small type. It needs the package booktabs, and longtable if it is long."""
    if spacing * sum(line.endswith(r"\\") for line in body) > LONG_TABLE:
        kind, packages, rule = "longtable", "booktabs,longtable", r"\midrule\endhead"
    else:
        kind, packages, rule = "tabular", "booktabs", r"\midrule"
    return "\n".join(
        [
            rf"% Needs \usepackage{{{packages}}}",
            *(f"% {comment}" for comment in comments),
            r"{\footnotesize\setlength{\tabcolsep}{4pt}" + rf"\renewcommand{{\arraystretch}}{{{spacing}}}",
            rf"\begin{{{kind}}}{{{columns}}}",
            *(r"\toprule", head, rule, *body, r"\bottomrule"),
            row(rf"\multicolumn{{{len(columns)}}}{{p{{0.9\linewidth}}}}{{\scriptsize {text(' '.join(notes))}}}"),
            rf"\end{{{kind}}}}}",
            "",
        ]
    )


def _greek(character: str) -> str | None:
    """pdfLaTeX has Greek letters in maths only, and labels such as ε-greedy are common."""
    if character not in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
        return None
    name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.capitalize() if character.isupper() else name.lower()}$"
