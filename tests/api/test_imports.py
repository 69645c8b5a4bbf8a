"""The package's modules import each other in no circle, wherever in a file the import stands."""

import ast
import graphlib

from native_build import ROOT

HOSTS = ("opwright.jax", "opwright.keras", "opwright.tensorflow", "opwright.torch")


def trees_in(folder, package):
    for path in folder.rglob("*.py"):
        parts = [package, *path.relative_to(folder).with_suffix("").parts]
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_text())


TREES = dict(
    [*trees_in(ROOT / "python/opwright", "opwright"), *trees_in(ROOT / "ops", "opwright.ops")]
)
MODULES = {*TREES, "opwright._core"}


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in MODULES else node.module for member in members)


def dependencies_of(module):
    """To import from another framework's package also runs its `__init__`."""
    found = MODULES.intersection(imports_of(TREES[module]))
    entered = {host for host in HOSTS for name in found if name.startswith(host + ".")}
    return found | {host for host in entered if not module.startswith(host)}


def test_there_is_no_circle():
    graph = {module: dependencies_of(module) for module in TREES}
    # The library uses the package as any user does. `ow.ops` imports it only when it is asked for.
    graph["opwright"].remove("opwright.ops")
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("opwright._op") < order.index("opwright.torch._dispatch")


def test_the_core_imports_no_host():
    for module in TREES:
        if not module.startswith(HOSTS):
            assert not [name for name in dependencies_of(module) if name.startswith(HOSTS)], module


def test_only_the_library_and_the_hosts_are_imported_by_name():
    def does(tree):
        calls = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Call)]
        return any("import_module(" in call and "opwright" in call for call in calls)

    # The first two reach the library, which imports the package.
    expected = {"opwright", "opwright._reference.numpy_view", "opwright._hosts"}
    assert {module for module in TREES if does(TREES[module])} == expected
