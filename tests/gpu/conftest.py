from importlib import metadata

import pytest


def _release(package):
    try:
        return tuple(map(int, metadata.version(package).split(".")[:2]))
    except metadata.PackageNotFoundError:
        return ()


if _release("triton") < (3, 6):
    collect_ignore_glob = ["test_*.py"]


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
