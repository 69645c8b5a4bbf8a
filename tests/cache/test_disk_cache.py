"""Kernels outlive their process, and a cache in any state never changes a result."""

import os
import resource
import shutil
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import as_tuple, is_float, normal

X = np.arange(10, dtype=np.float32)
IMPORTS = "import opwright as ow\nfrom opwright.lang import *\n"
SCALE = IMPORTS + "@ow.op\ndef scale(x: Tensor):\n    return x * {}\n"
SCALE_SCRIPT = f"""
import numpy as np, opwright as ow
scale = ow.parse({SCALE.format(3)!r}).scale
assert scale(np.arange(4, dtype=np.float32)).tolist() == [0, 3, 6, 9]
print(ow.stats().compilations)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("OPWRIGHT_CACHE_MB", "OPWRIGHT_DUMP", "OPWRIGHT_CPU", "OPWRIGHT_MINUTE_GRAINS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "cache"


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def counted(function, *arguments, **attributes):
    before = ow.stats().compilations
    return function(*arguments, **attributes), ow.stats().compilations - before


def compiles(factor=3):
    """Calls a new op, checks its result, and says whether that took a compilation."""
    result, count = counted(ow.parse(SCALE.format(factor)).scale, X)
    assert_array_equal(result, X * factor)
    return count == 1


def start(script=SCALE_SCRIPT, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def output_of(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return output.strip()


def trained(name, arguments, attributes):
    """The bytes of a fresh copy's results and gradients."""
    op = getattr(ow.parse(getattr(ow.ops, name).source), name)
    results, pullback = ow.vjp(op, *arguments, **attributes)
    gradients = pullback(*(r if is_float(r) else None for r in as_tuple(results)))
    return [array.tobytes() for array in (*as_tuple(results), *gradients.values())]


CALLS = {
    "deform_conv2d": lambda rng: (
        (normal(rng, 2, 6, 7, 8), normal(rng, 2, 6, 7, 18), normal(rng, 3, 3, 8, 5)),
        {"padding": 1},
    ),
    "embedding_bag": lambda rng: (
        (normal(rng, 9, 5), np.array([1, 8, 1]), np.array([0, 1, 3])),
        {},
    ),
    "top_k": lambda rng: ((normal(rng, 3, 20), 4), {}),
    "sobol_sample": lambda rng: ((5, 16), {}),
    "sparse_softmax_cross_entropy_with_logits": lambda rng: (
        (np.array([0, 6]), normal(rng, 2, 7)),
        {},
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_cached_kernels_give_the_same_bits(rng, name):
    call = CALLS[name](rng)
    cold, compiled = counted(trained, name, *call)
    assert compiled > 0
    assert counted(trained, name, *call) == (cold, 0)


def test_each_class_of_sizes_has_its_own_entry(rng):
    def total(columns):
        op = ow.parse(IMPORTS + "@ow.op\ndef total(x: Tensor):\n    return x.sum(1)").total
        x = rng.integers(0, 9, (5, columns))
        result, count = counted(op, x)
        assert_array_equal(result, x.sum(1))
        return count

    assert [total(columns) for columns in (3, 2, 40, 0)] == [1, 1, 1, 1]
    assert [total(columns) for columns in (0, 50, 3, 2)] == [0, 0, 0, 0]


def test_tables_that_differ_do_not_share_a_kernel():
    text = IMPORTS + "T = {}\n@ow.op\ndef look(i: Tensor):\n    return T[i[0]] + i"
    for table in [(5, 6, 7), (5, 9, 7), (5, 6, 7)]:
        assert ow.parse(text.format(table)).look(np.array([1])) == table[1] + 1


def test_an_error_names_the_place_where_the_op_is_now(tmp_path):
    body = """
        import numpy as np
        import opwright as ow
        from opwright.lang import Tensor

        @ow.op
        def first(x: Tensor, ids: Tensor) -> Tensor:
            return x[ids[0]]

        try:
            first(np.ones((3, 9)), np.array([7]))
        except IndexError as error:
            print(ow.stats().compilations, error)
    """
    for name, blank_lines, compilations in [("old.py", 0, 1), ("new.py", 30, 0)]:
        path = tmp_path / name
        path.write_text("\n" * blank_lines + textwrap.dedent(body))
        printed = subprocess.check_output([sys.executable, path], text=True)
        assert printed.startswith(f"{compilations} {path}:{blank_lines + 8}:")
        assert "index 7 is out of range" in printed and "return x[ids[0]]" in printed


def test_editing_a_helper_in_another_file_gives_the_new_result(tmp_path):
    (tmp_path / "main.py").write_text(
        IMPORTS + "import numpy as np\nfrom parts import step\n"
        "@ow.op\ndef apply(x: Tensor):\n    return step(x)\n"
        "print(apply(np.array([10]))[0], ow.stats().compilations)"
    )
    for addend, printed in [(1, "11 1"), (2, "12 1"), (1, "11 0")]:
        (tmp_path / "parts.py").write_text(f"def step(x):\n    return x + {addend}\n")
        command = [sys.executable, "-B", tmp_path / "main.py"]
        assert subprocess.check_output(command, text=True).strip() == printed


def test_eight_processes_start_cold_at_once(cache):
    assert "1" in [output_of(process) for process in [start() for _ in range(8)]]
    assert output_of(start()) == "0"
    assert [path for path in files_in(cache) if path.suffix] == []


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "empty": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 1),
    "flipped": flip_a_bit,
    "pipe": make_a_pipe,
    "writable by others": lambda path: path.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_a_miss_and_is_mended(cache, damage):
    assert compiles()
    for path in files_in(cache):
        DAMAGE[damage](path)
    assert [compiles(), compiles()] == [True, False]


def test_an_entry_under_the_name_of_another_is_a_miss(cache):
    assert compiles(3)
    threes = files_in(cache)
    assert compiles(4)
    fours = set(files_in(cache)) - set(threes)
    by_size = [sorted(paths, key=os.path.getsize) for paths in (threes, fours)]
    for three, four in zip(*by_size, strict=True):
        shutil.copyfile(three, four)
    assert compiles(4)


def test_a_write_that_is_cut_short_leaves_nothing(cache):
    """A limit on the size of files stands for a full disk."""
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (100, 100))"
    assert output_of(start(limit + SCALE_SCRIPT, PYTHONDONTWRITEBYTECODE="1")) == "1"
    assert cache.exists() and files_in(cache) == []


def test_code_for_another_cpu_or_setting_is_a_miss():
    settings = [{}, {"OPWRIGHT_MINUTE_GRAINS": "1"}]
    if "avx2" in Path("/proc/cpuinfo").read_text():
        settings.append({"OPWRIGHT_CPU": "baseline"})
    for compilations in "10":
        assert {output_of(start(**setting)) for setting in settings} == {compilations}


def test_code_from_another_build_is_a_miss(tmp_path):
    package = shutil.copytree(ow.__path__[0], tmp_path / "other" / "opwright")
    assert compiles()
    assert output_of(start(PYTHONPATH=str(package.parent))) == "0"
    (core,) = package.glob("_core*.so")
    with core.open("r+b") as file:
        note = b"\3\0\0\0GNU\0"
        file.seek(file.read(4096).index(note) + len(note))
        file.write(b"another!")
    assert output_of(start(PYTHONPATH=str(package.parent))) == "1"


@pytest.mark.parametrize("home", [None, "", "relative", "/proc", "/dev/null"])
def test_with_nowhere_to_cache_it_compiles_in_memory(home, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("OPWRIGHT_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    if home is not None:
        monkeypatch.setenv("HOME", home)
    assert compiles() and compiles()
    assert list(tmp_path.iterdir()) == []


def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("OPWRIGHT_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert compiles() and files_in(tmp_path / "xdg/opwright")
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert compiles() and files_in(tmp_path / "home/.cache/opwright")


@pytest.mark.parametrize("setting", [("OPWRIGHT_CACHE_DIR", ""), ("OPWRIGHT_CACHE_MB", "0")])
def test_it_can_be_turned_off(setting, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(*setting)
    assert compiles() and compiles()
    assert list(tmp_path.iterdir()) == []


def test_entries_are_private_whatever_the_umask(cache):
    before = os.umask(0)
    try:
        assert compiles()
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.rglob("*")} == {0o600, 0o700}


def test_a_folder_that_others_can_write_is_not_used(cache):
    assert compiles()
    before = files_in(cache)
    (folder,) = cache.iterdir()
    folder.chmod(0o777)
    assert compiles() and compiles(4)
    assert files_in(cache) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_an_entry_of_another_user_is_a_miss(cache):
    assert compiles()
    for path in files_in(cache):
        os.chown(path, 12345, -1)
    assert compiles()


def test_the_cap_evicts_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_MB", "1")
    cache.mkdir()
    (cache / "notes.txt").write_text("not the cache's")
    assert compiles(2) and compiles(3)
    for factor in range(4, 300):
        assert compiles(factor) and not compiles(2)
    assert sum(path.stat().st_size for path in files_in(cache)) <= 2**20
    assert not compiles(299) and compiles(3)
    assert (cache / "notes.txt").exists()


def test_dumping_compiles_anew(tmp_path):
    assert compiles()
    process = start(OPWRIGHT_DUMP=str(tmp_path / "dump"))
    assert output_of(process) == "1"
    Path(f"/tmp/perf-{process.pid}.map").unlink()
    names = [path.name.split("-", 2)[2] for path in sorted(files_in(tmp_path / "dump"))]
    landmarks = ["elaborated.stages", "factorise.stages", "screen_checks.stages", "schedule.txt"]
    landmarks += ["lower.loops", "vectorise.loops", "kernel.ll", "kernel.s"]
    assert [name for name in names if name in landmarks] == landmarks


def test_a_cached_kernel_calls_the_hooks_of_the_op_that_loads_it():
    text = IMPORTS + (
        "@ow.op\ndef inner(x: Tensor):\n    return x + 1\n"
        "@ow.op\ndef {}(x: Tensor):\n    return tanh(inner(x) @ x[::-1])\n"
    )
    for name, compilations in [("first", True), ("other", False)]:
        ops = ow.parse(text.format(name))
        with ow.override(ops.inner, np.negative), ow.replace_matmul(np.matmul) as report:
            result, count = counted(getattr(ops, name), X / 16)
        assert result == pytest.approx(np.tanh(-(X @ X[::-1]) / 256), rel=1e-6)
        assert [product.op for product in report.products] == [name]
        assert (count > 0) == compilations
