"""Each script's imports are installed by the command that runs it, and `make check` leaves out no long check."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SCRIPTS = sorted((ROOT / "scripts").glob("*.py"))


def commands_of(target):
    """What `make target` would run in a fresh clone."""
    dry_run = ["make", "--dry-run", "--always-make", target]
    text = subprocess.run(dry_run, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return text + "".join((ROOT / path).read_text() for path in re.findall(r"scripts/\w+\.sh", text))


def installed_by(extras):
    """The import names of the dependencies and of these extras. CuPy's package ends in its CUDA version."""
    names = set()
    for requirement in [*PROJECT["dependencies"], *(r for e in extras for r in PROJECT["optional-dependencies"][e])]:
        name, own_extras = re.match(r"([\w-]+?)(?:-cuda\w+)?(?:\[(.*)\]|[>=]|$)", requirement).groups()
        names |= installed_by(own_extras.split(",")) if name == PROJECT["name"] else {name.replace("-", "_")}
    return names


def imported_by(path):
    """The packages that a script needs in order to start, also through the project's own helper modules."""
    modules = set()
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        if isinstance(node, ast.ImportFrom):
            modules |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    packages, folders = set(), [ROOT / "scripts", ROOT / "tests" / "support"]
    own = {"ucbvi_jax", *sys.stdlib_module_names, *(path.stem for folder in folders for path in folder.iterdir())}
    for module in modules:
        for helper in (folder / f"{module.replace('.', '/')}.py" for folder in folders):
            packages |= imported_by(helper) if helper.exists() else set()
    return packages | ({module.split(".")[0] for module in modules} - own)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_a_scripts_command_installs_what_it_imports(script):
    """A script that `make` does not run names its extras in its docstring."""
    targets = [text for text in map(commands_of, ("check", "bench", "gpu")) if f"scripts/{script.name}" in text]
    documented = re.findall(r'extra ["`]([\w-]+)', ast.get_docstring(ast.parse(script.read_text())))
    for extras in [re.findall(r'"\.\[([\w-]+)\]"', text) for text in targets] or [documented]:
        assert imported_by(script) - installed_by(extras) == set()


def test_imports_are_followed_into_helpers():
    assert {"numba", "cupy"} <= imported_by(ROOT / "scripts" / "benchmark_gpu.py") - installed_by(["dev", "cuda"])


def test_make_check_runs_every_check_that_needs_no_root():
    commands = commands_of("check")
    left_out = [script.name for script in SCRIPTS if script.name.startswith("check_") and script.name not in commands]
    assert left_out == ["check_slurm.py"]
