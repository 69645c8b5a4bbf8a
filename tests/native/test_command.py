"""The `opwright` command, with NumPy as the oracle for files and Python's API for the rest."""

import io
import os
import resource
import stat
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.lib import format as npy

import opwright as ow
from native_build import COMMAND

SOURCE = """\
import numpy as np

import opwright as ow
from opwright.lang import Tensor, bfloat16, cast, zeros


@ow.op
def same(xs: list[Tensor]):
    return tuple(xs)


@ow.op
def pair(x: Tensor, y: Tensor, scale: float = 2.0, *, axis: int | None = None):
    return x * y * scale, x.sum(axis)


@ow.op
def pick(x: Tensor, i: Tensor) -> Tensor:
    return x[i[0]]


@ow.op
def narrow(x: Tensor):
    return x, cast(x, bfloat16)


@ow.op
def show(*, value):
    assert False, f"<{value}>"
    return zeros(1)


if __name__ == "__main__":
    print(np.zeros(3))
"""
DTYPES = "bool int8 int16 int32 int64 uint8 uint32 float16 float32 float64".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ops.py").write_text(SOURCE)
    np.save("x.npy", np.arange(6, dtype=np.float32).reshape(2, 3))


def command(*words, status=0, **options):
    """What it prints: its output if it is to succeed, or else its error."""
    done = subprocess.run([COMMAND, *words], capture_output=True, timeout=300, **options)
    assert done.returncode == status, done.stderr.decode(errors="replace")
    assert not done.stderr if status == 0 else not done.stdout
    return (done.stderr if status else done.stdout).decode(errors="replace")


def as_bytes(array, **options):
    stream = io.BytesIO()
    npy.write_array(stream, array, **options)
    return stream.getvalue()


def write(name, data):
    with open(name, "wb") as file:
        file.write(data)


def contents():
    return {entry.name: open(entry, "rb").read() for entry in os.scandir()}


def assert_round_trip(files):
    """Each file comes back as NumPy would write what it reads there, in native row-major order."""
    names = [f"{i}.npy" for i in range(len(files))]
    for name, data in zip(names, files):
        write(name, data)
    command("run", "ops.py:same", ",".join(names), *(f"--output=out{name}" for name in names))
    for name in names:
        wanted, found = np.load(name), np.load(f"out{name}")
        assert found.dtype == wanted.dtype.newbyteorder("=") and found.shape == wanted.shape
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_every_dtype_in_every_order(rng, byte_order, order):
    values = rng.uniform(0, 100, (2, 3, 4)) * rng.integers(0, 2, (2, 3, 4))
    dtypes = [np.dtype(name).newbyteorder(byte_order) for name in DTYPES]
    assert_round_trip([as_bytes(values.astype(dtype, order=order)) for dtype in dtypes])


def test_every_version_and_odd_shapes(rng):
    x = rng.standard_normal((3, 2)).T
    files = [as_bytes(x, version=(major, 0)) for major in (1, 2, 3)]
    files += [as_bytes(np.full(shape, 1.5)) for shape in [(), (1,), (0,), (3, 0, 2), (1,) * 6]]
    # As Python 2 wrote it, with the elements at an odd place.
    header = b"{'shape': (2L,), \"descr\": '<i2', 'fortran_order': False}\n"
    files.append(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + b"\1\0\2\0")
    with pytest.warns(UserWarning, match="Python 2"):
        assert_round_trip(files)


GOOD = as_bytes(np.arange(6, dtype=np.float32).reshape(2, 3))


def with_shape(shape):
    return GOOD.replace(b"(2, 3), }".ljust(len(shape) + 1), shape + b"}")


DAMAGED = {
    "empty": (b"", "it is empty"),
    "text": (b"1,2,3\n4,5,6\n", "it is not a .npy file"),
    "npz": (b"PK\3\4" + bytes(30), "it is a .npz archive"),
    "version": (GOOD[:6] + b"\4" + GOOD[7:], "version 4.0"),
    "short header": (GOOD[:40], "cut short, within its header"),
    "long header": (GOOD[:6] + b"\2\0\xff\xff\xff\xff", "claims to be 4294967295 bytes"),
    "short data": (GOOD[:-1], "cut short: float32 of shape (2, 3) takes 24 bytes, and 23 follow"),
    "two arrays": (GOOD + GOOD, "more than one array"),
    "key": (GOOD.replace(b"shape", b"shapo"), "expected 'descr', 'fortran_order' and 'shape'"),
    "order": (GOOD.replace(b"False", b"Maybe"), "expected True or False"),
    "negative": (with_shape(b"(-2, -3)"), "expected a tuple of sizes"),
    "vast": (with_shape(b"(1000000, 1000000)"), "cut short"),
    "overflow": (with_shape(b"(4611686018427387904, 4)"), "too large"),
    "beyond int64": (with_shape(b"(99999999999999999999,)"), "expected a tuple of sizes"),
    "complex": (as_bytes(np.zeros(2, complex)), "the dtype '<c16'; ops take"),
    "pickle": (as_bytes(np.array([None])), "the dtype '|O'"),
    "records": (as_bytes(np.zeros(2, [("a", "f4")])), "it holds records"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_file_is_named_with_its_fault(case):
    data, fault = DAMAGED[case]
    write("bad.npy", data)
    error = command("run", "ops.py:same", "bad.npy", status=1)
    assert error.startswith("opwright: bad.npy: ") and fault in error


def test_pipes_are_read_and_written():
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(open("pipe", "rb").read()))  # noqa: SIM115
    reader.daemon = True
    reader.start()
    command("run", "ops.py:same", "/dev/stdin", "-o", "pipe", input=GOOD)
    reader.join()
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    np.testing.assert_array_equal(np.load(io.BytesIO(received[0])), np.load("x.npy"))
    assert "cut short" in command("run", "ops.py:same", "/dev/stdin", input=GOOD[:-4], status=1)


def test_a_redirected_standard_output_is_appended_to():
    write("log", b"earlier")
    with open("log", "ab") as log:
        subprocess.run([COMMAND, "run", "ops.py:same", "x.npy", "-o", "/dev/stdout"], stdout=log)
    assert contents()["log"] == b"earlier" + GOOD


def test_results_are_printed_if_no_file_is_named():
    printed = command("run", "ops.py:pair", "x.npy", "x.npy", "-0.5", "axis=-1")
    assert printed == "float32[2,3] -0 -0.5 -2 -4.5 -8 -12.5\nfloat32[2] 3 12\n"


def test_a_library_op_gives_what_it_gives_in_python(rng):
    x, weight, seed = (rng.standard_normal(s) for s in [(2, 7, 6, 3), (3, 2, 3, 4), (2, 4, 6, 4)])
    for name, array in dict(x=x, w=weight, seed=seed).items():
        np.save(name, array)
    call = "run conv x.npy w.npy None stride=2,1 padding=same"
    command(*f"{call} -g weight=dw.npy -o y.npy -c seed.npy --gradient x=dx.npy".split())
    y, pullback = ow.vjp(ow.ops.conv, x, weight, stride=(2, 1), padding="same")
    gradients = pullback(seed)
    for name, wanted in dict(y=y, dx=gradients["x"], dw=gradients["weight"]).items():
        np.testing.assert_array_equal(np.load(f"{name}.npy"), wanted)


def test_cotangents_are_ones_unless_given():
    x = np.load("x.npy")
    call = "run", "ops.py:pair", "x.npy", "y=x.npy", "-g", "x=dx.npy"
    command(*call)
    np.testing.assert_array_equal(np.load("dx.npy"), 2 * x + 1)
    command(*call, "-c", "x.npy", "-c", "None")
    np.testing.assert_array_equal(np.load("dx.npy"), 2 * x * x)
    np.save("seed", np.arange(12.0).reshape(2, 6))
    command("run", "concat", "x.npy,x.npy", "axis=1", "-c", "seed.npy", "-g", "values=a,b")
    np.testing.assert_array_equal(np.hstack([np.load("a"), np.load("b")]), np.load("seed.npy"))


PAIR = "ops.py:pair x.npy x.npy"


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("ops.py:pick x.npy nine.npy -o old.npy", "ops.py:19:12: index 9 is out of range"),
        ("ops.py:narrow x.npy -o old.npy -o new.npy", "cannot hold bfloat16"),
        (f"{PAIR} -o old.npy -o nowhere/new.npy", "cannot write nowhere/new.npy: No such file"),
        (f"{PAIR} -o old.npy -o .", "cannot write .: Is a directory"),
        (f"{PAIR} -o old.npy -o /dev/full", "cannot write /dev/full: No space left"),
        (f"{PAIR} -o old.npy -o ./old.npy", "./old.npy is named for two outputs"),
        (f"{PAIR} -o old.npy", "`pair` has 2 results, so give one --output for each"),
        (f"{PAIR} -o old.npy -o x.npy -g scale=new.npy", "`scale` has no gradient"),
        (f"{PAIR} -g x=old.npy -c nine.npy -c None", "must be a float tensor"),
        (f"{PAIR} -g x=old.npy -g x=new.npy", "asked for twice"),
        (f"{PAIR} -g old.npy", "takes NAME=FILE"),
        ("ops.py:same x.npy,x.npy -g xs=old.npy", "needs as many files"),
    ],
)
def test_a_failure_changes_no_file(words, fault):
    np.save("nine", [9])
    write("old.npy", b"precious")
    before = contents()
    assert fault in command("run", *words.split(), status=1)
    assert contents() == before


def test_a_write_that_is_cut_short_changes_no_file(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", "")
    np.save("big", np.zeros(100_000))
    before = contents()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    words = "run ops.py:same x.npy,big.npy -o big.npy -o x.npy".split()  # noqa: SIM905
    assert "cannot write x.npy: File too large" in command(*words, status=1, preexec_fn=limit)
    assert contents() == before


def test_an_output_keeps_its_link_and_mode_and_may_be_an_input():
    x = np.load("x.npy")
    os.chmod("x.npy", 0o660)
    os.symlink("x.npy", "link.npy")
    os.symlink("later.npy", "dangling.npy")
    command("run", *PAIR.split(), "-o", "link.npy", "-o", "dangling.npy")
    assert os.path.islink("link.npy") and stat.S_IMODE(os.stat("x.npy").st_mode) == 0o660
    np.testing.assert_array_equal(np.load("x.npy"), 2 * x * x)
    assert np.load("later.npy") == 15


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *((text, text) for text in ["-3", "None", "True", "same", "ij,jk->ik", "...i", ""]),
        ("1,2", "(1, 2)"),
        ("[(0, 1), (2,)]", "((0, 1), (2,))"),
        ("'7'", "7"),
        ("-inf", "-inf"),
        ("25e-2", "0.25"),
        ("false", "False"),
        ("true,false", "(True, False)"),
    ],
)
def test_a_value_is_a_literal_or_else_a_string(word, value):
    assert f"<{value}>" in command("check", "ops.py:show", f"value={word}", status=1)


def test_a_bool_takes_no_string():
    call = "check", "reduce_variance", "x.npy", "axis=1"
    assert command(*call, "keepdims=false") == "float32[2]\n"
    assert command(*call, "keepdims=true") == "float32[2,1]\n"
    for word in ("no", "FALSE", "'False'", ""):
        assert "takes a bool, not a string" in command(*call, f"keepdims={word}", status=1)
    assert "'false' is not sum" in command(
        "check", "embedding_bag", "x.npy", "int64[2,2]", "mode=false", status=1
    )


def test_what_is_stored_names_no_folder(tmp_path):
    call = f"{tmp_path}/ops.py:pick", "float32[9]", "int64[1]"
    command("export", *call, "--no-gradients")
    stored = [(tmp_path / name).read_bytes() for name in ("libpick.a", "pick.h")]
    assert b"ops.py:" in stored[0]
    for contents in (*stored, command("stablehlo", *call).encode()):
        assert tmp_path.name.encode() not in contents


def test_check_lists_signatures_or_gives_types():
    listed = command("check", "ops.py").splitlines()
    assert len(listed) == 5 and listed[2] == "pick(x: Tensor, i: Tensor) -> Tensor"
    assert listed[1] == "pair(x: Tensor, y: Tensor, scale: float = 2.0, *, axis: int | None = None)"
    assert command("check", "top_k", "float16[?,7]", "3") == "float16[?,3]\nint32[?,3]\n"
    assert command("check", "top_k", "x.npy", "k=?") == "float32[2,?]\nint32[2,?]\n"
    assert command("check", "concat", "int8[1,2],int8[3,2]", "axis=0") == "int8[4,2]\n"


def test_list_names_the_library():
    assert [line.split(":")[0] for line in command("list").splitlines()] == sorted(ow.ops.__all__)


def test_explain_and_stablehlo_agree_with_python():
    a, b = np.zeros((64, 32), np.float32), np.zeros((32, 16), np.float32)
    call = "matmul", "float32[64,32]", "float32[32,16]"
    for words, wrt in [((), None), (("--wrt", "b"), "b"), (("--no-gradients",), ())]:
        found, wanted = command("explain", *words, *call), ow.ops.matmul.explain(a, b, wrt=wrt)
        assert len(found.splitlines()) == len(wanted.splitlines())
        assert ("d_a" in found, "d_b" in found) == (wrt is None, wrt != ())
    text = command("stablehlo", *call)
    assert "dot_general" in text and "tensor<64x16xf32>" in text
    command("stablehlo", "-o", "out.mlir", *call)
    assert contents()["out.mlir"].decode() == text


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("check missing.py", "cannot read missing.py: No such file"),
        ("check .", "cannot read .: Is a directory"),
        ("check x.npy", "x.npy:1:"),
        ("check /dev/null", "no function that is marked with `@ow.op`"),
        ("check ops.py:nope", "no op `nope`; it has `same`, `pair`"),
        ("check nope", "the library has no op `nope`"),
        ("run ops.py x.npy", "ops.py has 5 ops; name one, as in ops.py:same"),
        ("run matmul x.npy", "matmul() needs a value for `b`"),
        ("run matmul x.npy x.npy", "(2, 3)"),
        ("run lbeta float32[3]", "float32[3] is only a type"),
        ("explain lbeta float32[?]", "has an unknown size"),
        ("explain lbeta float32[3] --wrt z", "has no parameter `z`"),
        ("check lbeta float32[-3]", "`-3` in float32[-3] is neither a size nor `?`"),
        ("check moments x.npy axis=(1,", "the value for `axis` is not a Python literal: (1,"),
        ("check top_k x.npy many", "takes an int for `k`"),
    ],
)
def test_mistakes_are_explained(words, fault):
    assert fault in command(*words.split(), status=1)


def test_usage():
    assert command("--version") == f"opwright {ow.__version__}\n"
    assert "float32[8,?,3]" in command("run", "--help")
    assert "stablehlo" in command(status=2)
    assert "OP is required" in command("run", status=2)
    assert "frobnicate" in command("frobnicate", status=2)
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "check", "lbeta"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"cannot write to the standard output" in done.stderr


def test_a_file_as_windows_saves_it_is_the_same_op():
    write("my opé.py", b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    assert command("check", "my opé.py") == command("check", "ops.py")


def test_the_python_package_holds_the_same_command():
    os.rename(b"x.npy", b"\xff.npy")
    for words in [["run", "lbeta", b"\xff.npy"], ["run", "lbeta", "x.npy"], ["run"]]:
        native, packaged = (
            subprocess.run([*program, *words], capture_output=True)
            for program in ([COMMAND], [sys.executable, "-m", "opwright"])
        )
        assert (packaged.stdout, packaged.stderr) == (native.stdout, native.stderr) != (b"", b"")
        assert packaged.returncode == native.returncode
