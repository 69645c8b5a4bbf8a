"""Each example as a script."""

import runpy

import pytest

from native_build import ROOT

QUICK = {
    "bilateral_filter": "after: 0.02",
    "deform_conv3d": "vector",
    "deformable_attention": "vector",
    "local_response_norm": "vector",
    "max_unpool": " 0. ",
}
LONG = {
    "connected_components": "41 islands",
    "fused_dropout": "step 2: 0.25 are dropped",
    "hash_grid": "error: 0.00",
    "radius_graph": "step 40: 0 edges",
    "soft_dtw": "barycentre: 0.9",
    "volume_rendering": "@@@",
    "voxelisation": "occupy 1",
}


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(n, marks=pytest.mark.soak) for n in LONG)])
def test_it_runs(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert (QUICK | LONG)[name] in capsys.readouterr().out
