import pytest

from .aliases import generate_aliases
from .bindings import generate_bindings
from .plain import compiles_rightly


@pytest.mark.parametrize("generate", [generate_aliases, generate_bindings])
@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.soak)])
def test_what_compiles_gives_what_python_does(generate, count):
    compiled = sum(compiles_rightly(generate(seed), seed) for seed in range(count))
    assert compiled > count / 2
