"""DTensors and FSDP2 over several processes. The checks are in `sharded_worker`."""

from pathlib import Path

import pytest

from releases import needs

HAS_STOCK_MODELS = needs("torch", "2.14", "no earlier one reports the nodes that autograd makes")
HERE = Path(__file__).parent
SPLITS = "batches deformable_convolution sums_stashes_and_stand_ins what_must_be_gathered"


@pytest.mark.parametrize(
    ("ranks", "checks", "route"),
    [
        (2, "fully_sharded batches sums_stashes_and_stand_ins refusals", "auto"),
        pytest.param(2, f"{SPLITS} second_order compiled", "auto", marks=pytest.mark.soak),
        pytest.param(2, f"{SPLITS} fully_sharded", "decomposed", marks=pytest.mark.soak),
        pytest.param(2, "inductor", "auto", marks=pytest.mark.soak),
        pytest.param(2, "replaced_products", "auto", marks=[pytest.mark.soak, HAS_STOCK_MODELS]),
        pytest.param(4, "batches two_axes compiled", "auto", marks=pytest.mark.soak),
    ],
)
def test_processes_on_loopback_agree_with_one(
    run_script, tmp_path, monkeypatch, ranks, checks, route
):
    monkeypatch.setenv("OPWRIGHT_ROUTE", route)
    run_script(f"""
        import sys

        sys.path[:0] = {[str(HERE), str(HERE.parents[1])]!r}
        import sharded_worker

        sharded_worker.main({ranks}, {(tmp_path / "store").as_uri()!r}, {checks.split()!r})
    """)
