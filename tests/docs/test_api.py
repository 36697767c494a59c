"""docs/api.md lists every public name, and each explains itself."""

import inspect
import operator
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ucbvi_jax as uj

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
PACKAGES = ["agents", "analysis", "analysis.proof", "bonuses", "core", "engine", "envs", "pure", "studies"]
RUNNERS = [
    "simulate",
    "simulate_each",
    "compare",
    "tune",
    "check_scaling",
    "check_exponents",
    "audit",
    "engine.watch",
    "analysis.audit_scales",
    "analysis.check_sqrt_kt",
    "analysis.arm_intervals",
    "analysis.first_reward.first_reward",
]


def listed_names():
    """Each name in a table's first column, under the module that the heading above it names."""
    for section in PAGE.split("\n## ")[1:]:
        if heading := re.match(r"`uj\.?([\w.]*)`", section):
            for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
                yield from (f"{heading[1]}.{name}".lstrip(".") for name in re.findall(r"`([\w.]+)`", cell))


def find(name):
    return operator.attrgetter(name)(uj)


LISTED = list(listed_names())


def test_every_public_name_is_listed():
    public = [*uj.__all__, *(f"{package}.{name}" for package in PACKAGES for name in find(package).__all__)]
    listed = {id(find(name)) for name in LISTED}
    assert [name for name in public if id(find(name)) not in listed and not inspect.ismodule(find(name))] == []


def test_every_listed_name_has_a_docstring_of_its_own():
    def explained(thing):
        # Dataclasses and named tuples without a docstring are given their signature as one.
        return thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}(")

    assert [name for name in LISTED if callable(find(name)) and not explained(find(name))] == []


def test_every_listed_name_works_after_a_plain_import():
    """A module that something else has loaded would be found anyway, so each package must also offer its own."""
    for package, _, name in (name.rpartition(".") for name in {name.rpartition(".")[0] for name in LISTED} - {""}):
        parent = find(package) if package else uj
        assert not inspect.ismodule(getattr(parent, name)) or name in parent.__all__
    script = "import ucbvi_jax as uj; " + "; ".join(f"uj.{name}" for name in reversed(LISTED))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", RUNNERS)
def test_options_are_explicit_and_described(name):
    function = find(name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        assert function.__doc__.count(f"\n    {parameter.name}: ") == 1, parameter.name
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\).*'devise'"):
        function(devise="cpu")
