"""The package's folders are layers, each of which imports only from those above it, and no imports form a cycle."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "ucbvi_jax"
LAYERS = [
    {"__init__", "arguments", "checks", "files", "grid_map", "options", "specs", "ulimits"},
    {"mdp"},
    {"core"},
    {"batched"},
    {"bonuses", "agents"},
    {"measures"},
    {"readers"},
    {"envs"},
    {"results"},
    {"engine/kernel"},
    {"engine/sizing"},
    {"engine/runtime", "engine"},
    {"pure", "simulation"},
    {"analysis"},
    {"studies"},
    {"cli", "__main__"},
]
SUBFOLDERS = {"readers/csv", "studies/reporting"}
SUBFOLDERS |= {f"engine/{name}" for name in ("kernel", "kernel/leaping", "runtime", "sizing")}
SUBFOLDERS |= {f"analysis/{name}" for name in ("checking", "comparing", "pictures", "proof", "saving", "worst_cases")}
# These methods delegate, when called, to a module that imports their own.
CONVENIENCES = {
    "mdp": {"from_arrays", "from_file", "from_gymnasium", "from_outcomes", "plot", "to_file"},
    "results": {"animate", "final", "plot", "strip", "summary"},
    "analysis/worst_cases/scaling": {"plot"},
    "analysis/worst_cases/exponents": {"plot"},
    "analysis/proof/findings": {"plot", "__str__"},
}
TREES = {
    path.relative_to(PACKAGE).with_suffix("").as_posix(): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")
}


def is_convenience(module, node):
    return isinstance(node, ast.FunctionDef) and node.name in CONVENIENCES.get(module, ())


def module_of(dotted):
    """The file that `ucbvi_jax.a.b.name` comes from."""
    parts = dotted.split(".")[1:]
    candidates = ["/".join(parts[:end] + last) for end in range(len(parts), -1, -1) for last in ([], ["__init__"])]
    return next(name for name in candidates if name in TREES)


def imports(module, node):
    """The package's modules that are imported anywhere under `node`, but for the conveniences."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, f"{module} has a relative import"
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    found = {module_of(name) for name in names if name.split(".")[0] == "ucbvi_jax"}
    for child in ast.iter_child_nodes(node):
        if not is_convenience(module, child):
            found |= imports(module, child)
    return found


GRAPH = {module: imports(module, tree) for module, tree in TREES.items()}


def layer_of(module):
    parts = module.split("/")
    return "/".join(parts[:2]) if parts[0] == "engine" and len(parts) > 2 else parts[0]


def test_the_tree_is_the_layers():
    assert {layer_of(module) for module in TREES} == set().union(*LAYERS)
    assert {module.rpartition("/")[0] for module in TREES if module.count("/") > 1} == SUBFOLDERS


def test_a_layer_imports_only_from_those_above_it():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for module, imported in GRAPH.items():
        assert [name for name in imported if depth[layer_of(name)] > depth[layer_of(module)]] == [], module


def test_no_imports_form_a_cycle():
    graphlib.TopologicalSorter(GRAPH).prepare()  # raises an error that lists the cycle


def test_a_convenience_only_delegates():
    for module, names in CONVENIENCES.items():
        methods = [node for node in ast.walk(TREES[module]) if is_convenience(module, node)]
        assert {method.name for method in methods} == names
        for method in methods:
            body = method.body[1:] if ast.get_docstring(method) else method.body
            *gathering, call = (line for line in body if not isinstance(line, ast.ImportFrom))
            assert isinstance(call.value, ast.Call), f"{module}: {method.name}"
            assert len(gathering) <= 1, f"{module}: {method.name} does more than gather its arguments"


def test_the_kernel_is_pure():
    """It has no threads, clocks, files or devices: only JAX, NumPy and the standard library's tools for values."""
    allowed = {"collections", "contextlib", "dataclasses", "functools", "itertools", "math", "typing"}
    allowed |= {"jax", "numpy", "ucbvi_jax"}
    effects = {"open", "print", "devices", "local_devices", "device_put", "default_backend", "io_callback"}
    kernel = [module for module in TREES if layer_of(module) == "engine/kernel"]
    for module in kernel:
        nodes = list(ast.walk(TREES[module]))
        packages = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        packages |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert {package.split(".")[0] for package in packages} <= allowed, module
        assert not effects & {getattr(node, "attr", getattr(node, "id", None)) for node in nodes}, module
        assert not GRAPH[module] & {"files", "results", "ulimits"}, module
    assert "engine/kernel/loop" in kernel


def test_nothing_asks_where_an_agent_was_written():
    readers = [m for m, tree in TREES.items() for node in ast.walk(tree) if getattr(node, "attr", "") == "__module__"]
    assert readers == ["readers/gym"]  # which finds the maps of Gymnasium's own environments
