"""A loop that binds a name anew carries a value, where Python has an array that may have other
names. An op in which a store could tell the two apart is refused."""

import numpy as np
import pytest

import opwright as ow
from short_ops import op_of

START = "y, z = x * 1, x * 2\nview, n = y, len(x)\n"
TANGLES = {
    "a later loop stores to what an earlier one made a view of": """
for i in range(n):
    view = y[::-1]
for i in range(n):
    y += x
    y = y + y[::-1]
""",
    "an inner loop may leave the array to be stored to": """
for i in range(n):
    for j in range(i):
        y = y + y[::-1]
    y[i] = 5
""",
    "an inner loop reads what an outer one carries": """
for i in range(n):
    for j in range(n):
        y[:] = y[::-1]
        z[j] += view[0]
        if x[j] > 9:
            view = z[::-1]
view = z
""",
    "a branch chooses what an inner loop has bound": """
for i in range(n):
    if x[i] > 1:
        for j in range(i):
            view = z[::-1]
z[0] += 1
""",
    "two names take over from two that are one": """
a, b = x * 3, x * 4
for i in range(n // 3):
    a, b = y, view
    y = view = y + x[i]
a[0] = 7
view = b
""",
    "a comprehension holds views": """
rows = [y[::-1] for i in range(n)]
y[0] = 5
view = rows[0]
""",
    "an item of a comprehension is a view": """
view = [y[::-1] for i in range(n)][1:][0]
y[0] = 5
""",
    "a list holds what a later iteration stores to": """
rows = []
for i in range(n):
    y[i] = 5
    rows.append(y)
view = rows[0]
""",
    "a list holds what is stored to after the loop": """
rows, view = [], x
for i in range(n):
    y = y + 1
    rows.append(y)
y[0] = 5
view = rows[-1]
""",
    "a list holds what a loop started from": """
rows = []
for i in range(n):
    rows.append(y)
    y = y + 1
view[0] = 5
view = rows[0]
""",
    "a list holds what each iteration adds to": """
rows = []
for i in range(n):
    y += x
    rows.append(y)
view = rows[0]
""",
    "a parallel loop leaves two names for one array": """
for i in range(n):
    z = x * x[i]
    view = z
z += 1
""",
    "a name takes an array that each iteration overwrites": """
for i in range(n):
    z[:] = x[i]
    if x[i] < 3:
        view = z
""",
    "a store goes to an array that the step before chose": """
for i in range(n):
    y[0] = x[i]
    y = z
""",
    "a name keeps what a later step stores to": """
a = x * 3
for i in range(n):
    view = a
    z *= 0.5
    a = z
""",
    "a break swaps two names for one array": """
for i in range(n):
    if x[i] > 3:
        y, view = view, y
        break
    y[1] += y[0]
y = x
""",
    "a loop leaves a name with an input": """
for i in range(n):
    z = x[::-1]
z[0] = 5
""",
}
SOUND = {
    "a state that is skipped, reset and added to": """
view = x
for i in range(n):
    if x[i] == 1:
        continue
    if z[0] > 9:
        break
    if x[i] > 3:
        z = x * 0
    z += x[i]
""",
    "a name is bound anew under a condition, and stored to": """
if x[0] > 0:
    z = x * 3
z[1] = 7
""",
    "two buffers swap in nested loops": """
view = x
for i in range(n):
    for j in range(i):
        z[1:] = y[:-1] + 1
        y, z = z, y
    y[0] = i
""",
    "a list holds each state, or a copy of a table": """
rows = []
for i in range(n):
    y = y * y[::-1]
    z[i] += y[0]
    rows.append(y)
    rows.append(z.copy())
view = rows[-1] + rows[1] + rows[0]
""",
    "a second loop stores to the result of a first": """
view = x
for i in range(n):
    y = y + y[::-1]
for i in range(n):
    y[i] += z[i]
    y = y * 2
""",
}
X = np.array([1.0, 2.0, 4.0])


def op_with(loops):
    return op_of("x", f"{START}{loops}return y, z, view")


@pytest.mark.parametrize("loops", TANGLES.values(), ids=TANGLES)
def test_a_store_that_another_name_might_see_is_refused(loops):
    with pytest.raises(ow.CompileError, match=r"\.copy\(\)"):
        op_with(loops)(X)


def test_an_update_reads_its_element_before_its_right_side_stores_to_it(run):
    op = op_of("x", "y = x.copy()\ndef g():\n  y[0] = 10\n  return 2\ny[0] += g()\nreturn y")
    assert run(op, X).tolist() == [3, 2, 4]


@pytest.mark.parametrize("loops", SOUND.values(), ids=SOUND)
def test_one_that_none_can_see_is_not(loops):
    np.testing.assert_array_equal(op_with(loops)(X), op_with(loops).reference(X))


def last_positive(start, change, result):
    loop = f"for i in range(len(x)):\n  if x[i] > 0:\n    v = {change}"
    return op_of("x", f"v = {start}\n{loop}\nreturn {result}")


@pytest.mark.parametrize("form", ["({}, {})", "[{}, {}]"])
def test_a_sequence_that_is_bound_under_a_condition_leaves_the_loop(run, form):
    op = last_positive(form.format(0.0, -1), form.format("x[i]", "i"), "v[0] + v[1]")
    assert run(op, np.array([5.0, 3.0, -1.0])) == 4


@pytest.mark.parametrize(
    "texts", [("None", "x[i]", "0.0 if v is None else v"), ("'a'", "'b'", "float(v == 'a')")]
)
def test_what_no_loop_can_carry_is_refused_under_a_condition_too(texts):
    with pytest.raises(ow.CompileError, match="only numbers and arrays"):
        last_positive(*texts)(np.ones(2000))


@pytest.mark.parametrize(
    "loop", ["u[1] += x[i]; u = u[::-1]", "v[0] += x[i]; u = v", "u = [x[i], 0.0]\nv[0] = 3.0"]
)
def test_a_change_that_another_name_for_a_list_might_see_is_refused(loop):
    body = f"u = v = [0.0, 1.0]\nfor i in range(int(x[0])):\n  {loop}\nreturn u[0] + v[1]"
    with pytest.raises(ow.CompileError, match="list cannot be changed"):
        op_of("x", body)(X)


def test_state_outlasts_a_later_loop_that_does_not_run(run):
    first = "s = 0.0\nfor i in range(len(x)):\n  s = 0.5 * s + x[i]\n"
    op = op_of("x, n: int", first + "for i in range(n):\n  s = x[i]\nreturn s")
    assert [run(op, X, n) for n in (0, 2)] == [5.25, 2]


def test_arithmetic_of_rank_0_gives_a_number_which_no_update_changes(run):
    op = op_of("x", "rate = base = x * 2\nrate *= 0.5\nreturn base - rate")
    assert run(op, np.array(3.0)) == 3


GROWN = {
    "np.array(holder).sum()": "[kept, kept]",
    "sum(*holder)": "(kept,)",
    "sum(holder)": "(v for v in kept)",
    "sum(i * v for i, v in holder)": "enumerate(kept)",
    "sum(v for v in holder)": "reversed(kept)",
}


@pytest.mark.parametrize(("result", "holder"), GROWN.items())
def test_what_holds_a_list_sees_it_grow(result, holder):
    body = f"import numpy as np\nkept = [1.0]\nholder = {holder}\n"
    body += f"for v in x:\n  if v > 1:\n    kept.append(v)\nreturn {result}"
    assert op_of("x", body)(X) == op_of("x", body).reference(X)


def test_a_name_that_a_condition_may_bind_anew_keeps_all_that_was_appended(run):
    body = "kept = [1.0]\nfor v in x:\n  kept.append(v)\n"
    body += "if x[0] > 9:\n  kept = [v for v in x]\nreturn sum(kept)"
    assert run(op_of("x", body), X) == 8


@pytest.mark.parametrize("start", ["x * 0", "[0.0]"])
@pytest.mark.parametrize("call", ["any(seen(v) for v in x)", "all(seen(x[i]) for i in range(3))"])
def test_a_change_that_python_would_skip_is_refused(start, call):
    body = f"count = {start}\ndef seen(v):\n  count[0] += 1\n  return v > 1\nreturn {call}"
    with pytest.raises(ow.CompileError, match="a loop with `break`"):
        op_of("x", body)(X)


def test_a_row_at_an_index_of_rank_0_is_not_taken_for_a_view():
    body = "y = x[:, None] * x\nrow = y[{}]\nrow += 1\nreturn y[1, 0]"
    assert op_of("x, k", body.format("int(k)"))(X, np.array(1)) == 3
    with pytest.raises(ow.CompileError, match="two names for it"):
        op_of("x, k", body.format("k"))(X, np.array(1))


def test_an_inner_function_does_not_see_what_follows_the_return_that_was_taken():
    make = "def make():\n  c = 1.0\n  g = lambda: c\n  if x[0] > 0: return g\n  c = 3.0\n  return g"
    with pytest.raises(ow.CompileError, match="depends on which `return`"):
        op_of("x", f"{make}\nreturn make()()")(X)


@pytest.mark.parametrize("call", ["sum([], y)", "prod([], start=y)"])
def test_a_sum_or_product_of_nothing_is_its_start_itself(run, call):
    assert run(op_of("x", f"y = x * 1\ntotal = {call}\ntotal[0] = 9\nreturn y[0]"), X) == 9


@pytest.mark.parametrize("header", ["if v > 1:", "if v <= 1:\n    pass\n  else:"])
def test_what_a_loop_under_a_condition_stores_to_and_rebinds_is_whole_on_the_other_side(header):
    inner = "for i in range(len(x)):\n      h[i] += v\n      h = h[::-1] * 2"
    op = op_of("x", f"h = x * 1\nfor v in x:\n  {header}\n    {inner}\nreturn h")
    assert op(X).tolist() == op.reference(X).tolist()
