from importlib import metadata
from pathlib import Path

import pytest


def _release(package):
    try:
        return tuple(map(int, metadata.version(package).split(".")[:2]))
    except metadata.PackageNotFoundError:
        return ()


if _release("triton") < (3, 6):
    collect_ignore_glob = ["test_*.py"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leaves most of the tests that `test_rules.py` borrows to `./dev soak`."""
    here = [item for item in items if item.path == Path(__file__).with_name("test_rules.py")]
    borrowed = [item for item in here if item.function.__module__.startswith("test_rules_")]
    for position, item in enumerate(borrowed):
        if position % 4 or "million" in item.name or "2_to_the_31" in item.name:
            item.add_marker(pytest.mark.soak)


@pytest.fixture(autouse=True, scope="session")
def _own_triton_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


@pytest.fixture
def device():
    """While a test has it, CPU tensors take the Triton route, under the watched interpreter."""
    from .harness import watched

    with watched() as device:
        yield device
