"""Exported libraries, called from C, against CPython's run of the op and the compiled gradients."""

import ctypes
import functools
import os
import platform
import re
import subprocess

import numpy as np
import pytest

import exported_ops
import opwright as ow
import stateful_ops
from comparison import as_tuple, assert_close, is_float, normal
from exported import OPS, STRICT, Exported, Refused, export
from native_build import COMMAND, ROOT

DEFORM = ["float32[8,56,56,64]", "float32[8,56,56,18]", "float32[3,3,64,64]", "float32[64]"]
DEFORM += ["float32[8,56,56,9]", "padding=1"]
HISTOGRAM = [f"{OPS}:histogram", "float32[100]", "int32[100]", "10", "9.5"]
TARGETS = ["x86-64", "aarch64"] if platform.machine() == "x86_64" else ["aarch64"]


@pytest.fixture(scope="module")
def deform_for(tmp_path_factory):
    @functools.cache
    def exported(target):
        return Exported(tmp_path_factory.mktemp(target), "deform_conv2d", *DEFORM, target=target)

    return exported


@pytest.fixture(params=TARGETS)
def deform(request, deform_for):
    return deform_for(request.param)


@pytest.fixture(scope="module")
def histogram(tmp_path_factory):
    return Exported(tmp_path_factory.mktemp("histogram"), *HISTOGRAM)


def assert_agrees(library, op, *arguments, oracle=None, **attributes):
    operands = [part for a in arguments for part in (a if isinstance(a, list) else [a])]
    expected = as_tuple((oracle or op.reference)(*arguments, **attributes))
    expected = [np.asarray(result) for result in expected]
    assert library.shapes(*operands) == [result.shape for result in expected if result.ndim]
    for actual, wanted in zip(library.forward(operands, expected), expected, strict=True):
        assert_close(actual, wanted)
    if "gradients" not in library.parameters:
        return
    rng = np.random.default_rng(0)
    cotangents = [normal(rng, *r.shape, dtype=r.dtype) if is_float(r) else None for r in expected]
    gradients = ow.vjp(op, *arguments, **attributes)[1](*cotangents).values()
    actual = library.gradients(operands, [c for c in cotangents if c is not None])
    for ours, wanted in zip(actual, [g for one in gradients for g in as_tuple(one)], strict=True):
        assert_close(ours, wanted)


def assert_same_error(status, op, arguments, call):
    with pytest.raises(Exception) as raised:
        op(*arguments)
    with pytest.raises(Refused) as refused:
        call()
    without_folders = re.sub(r"^[^:]*/", "", str(raised.value))
    assert (refused.value.status, str(refused.value)) == (status, without_folders)


def deform_arguments(rng, N=2, H=9, W=7, C=19, K=21, R=3, groups=1, offset_groups=1):
    P, Q, taps = H + 3 - R, W + 3 - R, R * R * offset_groups
    x, weight = normal(rng, N, H, W, C), normal(rng, R, R, C // groups, K)
    return x, normal(rng, N, P, Q, 2 * taps), weight, normal(rng, K), normal(rng, N, P, Q, taps)


def test_deformable_convolution_is_under_a_megabyte(deform):
    assert deform.archive.stat().st_size < 1_000_000
    assert deform.notes == ""


SIZES = {
    "like the example": {},
    "many tasks": {"N": 3, "H": 20, "W": 21, "C": 32, "K": 40},
    "another window": {"R": 2},
    "three channels": {"C": 3, "K": 1},
    "groups": {"C": 8, "K": 6, "groups": 2, "offset_groups": 4},
    "no batch": {"N": 0},
    "no rows": {"H": 0},
}


@pytest.mark.parametrize("sizes", SIZES)
def test_deformable_convolution_is_right_for_any_size(rng, deform, sizes):
    op = ow.ops.deform_conv2d
    assert_agrees(deform, op, *deform_arguments(rng, **SIZES[sizes]), oracle=op, padding=1)


def test_deformable_convolution_is_what_cpython_computes(rng, deform):
    arguments = deform_arguments(rng, N=1, H=3, W=3, C=5, K=5)
    assert_agrees(deform, ow.ops.deform_conv2d, *arguments, padding=1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it tells x86 processors apart")
@pytest.mark.parametrize("deform", ["x86-64"], indirect=True)
@pytest.mark.parametrize("processor", ["avx2", "qemu64", "Haswell-v2,-bmi2"])
def test_an_older_processor_gets_code_that_it_can_run(rng, deform, processor, monkeypatch):
    if processor == "avx2":
        # Not under QEMU 7, where this code faults next to a guard page and a real CPU does not.
        monkeypatch.setitem(deform.environment, "OPWRIGHT_CPU", processor)
    else:
        monkeypatch.setattr(deform, "command", ["qemu-x86_64", "-cpu", processor, *deform.command])
    op = ow.ops.deform_conv2d
    assert_agrees(deform, op, *deform_arguments(rng), oracle=op, padding=1)


def test_the_bits_do_not_depend_on_the_number_of_threads(rng, deform, monkeypatch):
    operands = deform_arguments(rng, **SIZES["many tasks"])
    cotangent = normal(rng, 3, 20, 21, 40)
    bits = set()
    for threads in "14":
        monkeypatch.setitem(deform.environment, "OPWRIGHT_NUM_THREADS", threads)
        bits.add(b"".join(g.tobytes() for g in deform.gradients(operands, [cotangent])))
    assert len(bits) == 1


@pytest.mark.parametrize("wrong", range(5))
def test_a_wrong_shape_gets_the_compilers_message(rng, deform, wrong):
    operands = list(deform_arguments(rng))
    operands[wrong] = operands[wrong][..., :-1]

    def op(*arguments):
        return ow.ops.deform_conv2d(*arguments, padding=1)

    with pytest.raises(ValueError) as raised:
        op(*operands)
    with pytest.raises(Refused) as refused:
        deform.shapes(*operands)
    assert refused.value.status == "VALUE_ERROR"
    assert re.sub(r"^.*?convolution.py", "", str(raised.value)) in str(refused.value)


def histogram_arguments(rng, count=50, bins=6, limit=9.5):
    return normal(rng, count), rng.integers(0, 6, count, np.int32), bins, limit


@pytest.mark.parametrize("count", [50, 1, 0])
def test_scalars_and_several_results(rng, histogram, count):
    assert_agrees(histogram, exported_ops.histogram, *histogram_arguments(rng, count))


@pytest.mark.parametrize(
    ("status", "change"),
    [
        ("INDEX_ERROR", {"bins": 5}),
        ("VALUE_ERROR", {"limit": 0.1}),
        ("VALUE_ERROR", {"limit": -1e-7}),
        ("VALUE_ERROR", {"limit": -250000.0}),
    ],
)
def test_a_failed_check_has_its_values_and_its_place(rng, histogram, status, change):
    operands = histogram_arguments(rng, **change)
    like = [np.zeros(operands[2], np.float32), np.float32(0), np.int64(0)]
    op = exported_ops.histogram
    assert_same_error(status, op, operands, lambda: histogram.forward(operands, like))
    assert_same_error(status, op, operands, lambda: histogram.gradients(operands, like[:2]))


def test_a_while_loop_with_its_gradient_and_a_bad_index(rng, tmp_path):
    op = exported_ops.walk
    library = Exported(tmp_path, f"{OPS}:walk", "float32[9]", "int32[9]")
    gains = normal(rng, 5)
    for successors in [3, 4, -1, 1, 2], [-1]:
        assert_agrees(library, op, gains, np.array(successors, np.int32))
    operands, like = (gains, np.array([3, 4, -1, 1, 7], np.int32)), [np.float32(0)]
    assert_same_error("INDEX_ERROR", op, operands, lambda: library.forward(operands, like))
    assert_same_error("INDEX_ERROR", op, operands, lambda: library.gradients(operands, like))


@pytest.mark.soak
@pytest.mark.parametrize("target", TARGETS)
def test_a_recurrence_with_rows_and_products(tmp_path, target):
    types = "float32[40,8,16]", "float32[16,16]", "float32[16,16]"
    library = Exported(tmp_path, f"{stateful_ops.__file__}:elman", *types, target=target)
    for length in 0, 1, 70:
        arguments = stateful_ops.arguments_of(stateful_ops.elman, length, np.float32)
        assert_agrees(library, stateful_ops.elman, *arguments)


@pytest.fixture(scope="module")
def shared_histogram(histogram):
    path = histogram.archive.with_suffix(".so")
    whole = ["-Wl,--whole-archive", histogram.archive, "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "-shared", *whole, "-lm", "-Wl,-z,defs", "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.histogram_error.restype = ctypes.c_char_p
    return library


def test_a_shared_library_shows_only_its_own_functions(shared_histogram):
    listed = subprocess.check_output(["nm", "-D", "--defined-only", shared_histogram._name])
    names = ["error", "forward", "gradients", "set_num_threads", "shapes"]
    assert listed.decode().split()[2::3] == [f"histogram_{name}" for name in names]


MISTAKES = {
    "`values` has a null pointer for its data": (8, 0, lambda a: 0),
    "`ids` has a null pointer for its shape": (8, 3, lambda a: 0),
    "`values` is not aligned for its elements": (8, 0, lambda a: a[0].ctypes.data + 1),
    "`result0` overlaps `values`": (8, 6, lambda a: a[0][4:]),
    "`result1` overlaps `result0`": (8, 8, lambda a: a[6][5:]),
    "`result0` must have shape (6,), and has (5,)": (2, 7, lambda a: np.array([5])),
    "`values` has a negative size: (-1,)": (2, 1, lambda a: np.array([-1])),
    f"`values` is too large: ({2**62},)": (6, 1, lambda a: np.array([2**62])),
    f"`result0` is too large: ({2**62},)": (6, 4, lambda a: 2**62),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_callers_mistake_is_an_error(rng, shared_histogram, message):
    def forward(arguments):
        kinds = {int: ctypes.c_int64, float: ctypes.c_double}
        words = [kinds[type(a)](a) if type(a) in kinds else a.ctypes for a in arguments]
        return shared_histogram.histogram_forward(*words)

    values, ids, bins, limit = histogram_arguments(rng)
    arguments = [values, np.array([50]), ids, np.array([50]), bins, limit]
    arguments += [np.zeros(6, np.float32), np.array([6]), np.zeros((), np.float32), np.array(0)]
    assert forward(arguments) == 0
    status, position, mistake = MISTAKES[message]
    arguments[position] = mistake(arguments)
    assert (forward(arguments), shared_histogram.histogram_error().decode()) == (status, message)


def test_the_number_of_threads_can_be_set(shared_histogram):
    statuses = [
        shared_histogram.histogram_set_num_threads(ctypes.c_int64(n)) for n in (3, 0, 2**32 + 1)
    ]
    assert statuses == [0, 2, 2]
    assert b"from 1 to 1024" in shared_histogram.histogram_error()


@pytest.mark.parametrize("target", TARGETS)
def test_lists_broadcasting_and_half_floats(rng, tmp_path, target, monkeypatch):
    arguments = ["float16[9],float16[9]", "scale=0.5"]
    library = Exported(tmp_path, f"{OPS}:scaled_sum", *arguments, target=target)
    monkeypatch.setitem(library.environment, "OPWRIGHT_CPU", "baseline")
    for sizes in [(21, 21), (1, 5), (5, 1), (1, 1), (0, 1), (0, 0)]:
        xs = [normal(rng, size, dtype=np.float16) for size in sizes]
        assert_agrees(library, exported_ops.scaled_sum, xs, scale=0.5)
    with pytest.raises(Refused, match=r"broadcast.*\b3\b.*\b4\b|\b3\b.*\b4\b.*broadcast"):
        library.shapes(np.zeros(3), np.zeros(4))


@pytest.mark.parametrize("target", TARGETS)
def test_tables_and_sorts(rng, tmp_path, target):
    primes = Exported(tmp_path / "primes", f"{OPS}:primes", "int64[9]", target=target)
    assert "no gradients" in primes.notes
    assert_agrees(primes, exported_ops.primes, rng.integers(0, 6, 20))
    top = Exported(tmp_path / "top", "top_k", "float64[4,30]", "5", target=target)
    assert_agrees(top, ow.ops.top_k, normal(rng, 3, 41, dtype=np.float64), 7)


def test_sizes_that_were_not_exported_are_refused(rng, tmp_path):
    arguments = ["float32[9,5]", "--also", "x=float32[9,40]", "--no-gradients"]
    library = Exported(tmp_path, f"{OPS}:columns", *arguments)
    assert "NOT_EXPORTED" in library.notes and "gradients" not in library.parameters
    for count in (5, 40):
        assert_agrees(library, exported_ops.columns, normal(rng, 33, count))
    with pytest.raises(Refused, match=r"not exported for sizes such as x \(2, 777\)") as refused:
        library.shapes(normal(rng, 2, 777))
    assert refused.value.status == "NOT_EXPORTED"


def test_a_result_whose_size_overflows_is_an_error(tmp_path):
    library = Exported(tmp_path, f"{OPS}:square", "3")
    assert library.shapes(5) == [(25,)]
    with pytest.raises(Refused, match=f"overflows for n = {2**32}"):
        library.shapes(2**32)


def test_a_rank_that_depends_on_a_size_is_the_examples(rng, tmp_path):
    library = Exported(tmp_path, f"{OPS}:squeezed", "float32[5,5]", "--no-gradients")
    assert_agrees(library, exported_ops.squeezed, normal(rng, 2, 3))
    with pytest.raises(Refused, match="not exported"):
        library.shapes(normal(rng, 1, 3))


def test_only_the_gradients_asked_for(rng, tmp_path):
    library = Exported(tmp_path, "matmul", "float32[9,9]", "float32[9,9]", "--wrt", "b")
    a, b, cotangent = normal(rng, 5, 17), normal(rng, 17, 6), normal(rng, 5, 6)
    (gradient,) = library.gradients([a, b], [cotangent], sources=[b])
    assert_close(gradient, a.T @ cotangent)


def test_names_and_strings_stay_text(rng, tmp_path):
    arguments = [f"{OPS}:größe", *["float32[5]"] * 3, "note=*/ #error"]
    assert "cannot name a C library" in export(tmp_path, *arguments, check=False).stderr
    for name in ("../up", "a b", "9", "x" * 300):
        assert export(tmp_path / "in", *arguments, "--name", name, check=False).returncode == 1
    assert list(tmp_path.iterdir()) == []

    library = Exported(tmp_path, *arguments, "--name", "int")
    subprocess.run(["c++", *STRICT, "-fsyntax-only", "-x", "c++", library.header], check=True)
    op, x = exported_ops.größe, normal(rng, 7)
    assert_agrees(library, op, x, x + 1, x + 2)
    assert_same_error("VALUE_ERROR", op, (x, x[1:], x), lambda: library.shapes(x, x[1:], x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*HISTOGRAM, "--target", "sparc"], "the targets are x86-64 and aarch64"),
        ([*HISTOGRAM, "--also", "values=float64[100]"], "may differ only in sizes"),
        ([*HISTOGRAM, "--also", "limit=-1"], "must be positive"),
        ([*HISTOGRAM, "--wrt", "ids"], "`ids` has no gradient"),
    ],
    ids=["target", "dtypes", "example", "wrt"],
)
def test_what_cannot_be_exported_is_refused(tmp_path, arguments, message):
    done = export(tmp_path, *arguments, check=False)
    assert done.returncode == 1 and message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").write_text("kept")
    done = export(tmp_path / "file", *HISTOGRAM, "--no-gradients", check=False)
    assert done.returncode == 1 and f"{tmp_path}/file/histogram.h" in done.stderr
    assert (tmp_path / "file").read_text() == "kept"


TWO_LIBRARIES = """
#include <stdexcept>
#include "histogram.h"
#include "other.h"

int main() {
  const int64_t shape[] = {4};
  int64_t result[1];
  try {
    if (histogram_shapes(shape, shape, 3, -1, result) == OPWRIGHT_EXPORT_VALUE_ERROR &&
        other_shapes(shape, shape, 3, -1, result) == OPWRIGHT_EXPORT_VALUE_ERROR)
      throw std::runtime_error(other_error());
  } catch (const std::runtime_error& error) {
    return error.what()[0] == 0;
  }
  return 1;
}
"""


@pytest.mark.parametrize("runtimes", [1, 2])
def test_two_libraries_in_one_cpp_program(histogram, tmp_path, runtimes):
    """They share a runtime if it is the same. Another hash stands for another release's."""
    export(tmp_path, *HISTOGRAM, "--name", "other", "--no-gradients")
    other = tmp_path / "libother.a"
    if runtimes == 2:
        version = re.search(rb"ow_parallel(\.\w+)\0", other.read_bytes())[1]
        other.write_bytes(other.read_bytes().replace(version, version[:-1] + b"x"))
    (tmp_path / "main.cpp").write_text(TWO_LIBRARIES)
    sources = ["main.cpp", "-I", histogram.header.parent, histogram.archive, other]
    subprocess.run(["c++", *STRICT, *sources, "-o", "main"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "main"], check=True)
    symbols = subprocess.check_output(["nm", tmp_path / "main"], text=True)
    assert len(re.findall(r" ow_parallel\.\w+$", symbols, re.M)) == runtimes


def test_the_example_of_the_docs(tmp_path):
    page = (ROOT / "docs/export.md").read_text()
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", page, re.S)[1])
    lines = re.search(r"```console\n(.*?)```", page, re.S)[1].splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    environment = os.environ | {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.splitlines() == [line for line in lines if not line.startswith("$ ")]
