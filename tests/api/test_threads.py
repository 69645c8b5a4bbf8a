import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright as ow
from comparison import assert_close, normal
from sample_ops import LARGE_CALLS, bag_arguments, bag_sum, bits_of, large_call, product, train


def together(count, work):
    """`work(0)`, `work(1)` and so on, on threads that start at once."""
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_the_count_is_kept():
    ow.set_num_threads(np.int64(5))
    assert ow.get_num_threads() == 5


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (-1, ValueError), (10**6, ValueError), (2**70, ValueError), (2.0, TypeError)],
)
def test_a_bad_count(count, error):
    ow.set_num_threads(3)
    with pytest.raises(error):
        ow.set_num_threads(count)
    assert ow.get_num_threads() == 3


def test_the_environment_sets_the_count(run_script, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_NUM_THREADS", "5")
    assert run_script("import opwright; print(opwright.get_num_threads())") == "5"


@pytest.mark.parametrize("name", LARGE_CALLS)
def test_the_same_bits_on_1_2_and_7_threads(rng, name):
    op, arguments = large_call(rng, name)
    outcomes = []
    for count in (1, 2, 7):
        ow.set_num_threads(count)
        outcomes.append(bits_of(train(op, *arguments)))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_the_same_error_on_any_number_of_threads(rng):
    table, ids, row_splits = bag_arguments(rng, 50, 200_000, 3000)
    ids[1000::997] = 100 + np.arange(len(ids[1000::997]))
    messages = set()
    for count in (1, 2, 7, 7):
        ow.set_num_threads(count)
        with pytest.raises(IndexError) as raised:
            bag_sum(table, ids, row_splits)
        messages.add(str(raised.value))
    assert len(messages) == 1


def test_threads_that_start_cold_compile_once(rng):
    op, a = ow.parse(product.source).product, normal(rng, 8, 30, 30)
    before = ow.stats().compilations
    results = together(8, lambda n: op(a[n], a[n]))
    assert ow.stats().compilations == before + 1
    assert_close(np.array(results), a @ a)


def test_threads_that_each_compile_their_own(rng):
    a = normal(rng, 4, 30, 30)
    results = together(4, lambda n: ow.parse(product.source).product(a[n], a[n]))
    assert_close(np.array(results), a @ a)


def test_many_callers_while_the_count_changes(rng):
    calls = [large_call(rng, name) for name in ("product", "bag_sum", "histogram")]
    expected = [bits_of(train(op, *arguments)) for op, arguments in calls]

    def work(number):
        op, arguments = calls[number % 3]
        for repeat in range(3):
            ow.set_num_threads(1 + (number + repeat) % 4)
            assert bits_of(train(op, *arguments)) == expected[number % 3]

    together(6, work)


def test_one_pullback_from_many_threads(rng):
    a, b, seeds = normal(rng, 30, 30), normal(rng, 30, 30), normal(rng, 6, 30, 30)
    pullback = ow.vjp(product, a, b)[1]
    assert_close(np.array(together(6, lambda n: pullback(seeds[n])["b"])), a.T @ seeds)


def test_an_error_reaches_only_its_own_caller(rng):
    table, ids, row_splits = bag_arguments(rng, 50, 20_000, 300)
    expected = bag_sum(table, ids, row_splits)

    def work(number):
        for _ in range(10):
            if number % 2:
                with pytest.raises(IndexError, match=f"index {100 + number} "):
                    bag_sum(table, np.full_like(ids, 100 + number), row_splits)
            else:
                assert bag_sum(table, ids, row_splits).tobytes() == expected.tobytes()

    together(6, work)


def test_a_thread_with_a_small_stack_can_compile(run_script):
    script = """
        import threading
        import numpy as np
        import opwright as ow

        def work():
            x, offset = np.ones((1, 4, 4, 2)), np.zeros((1, 2, 2, 18))
            y, pullback = ow.vjp(ow.ops.deform_conv2d, x, offset, np.ones((3, 3, 2, 2)))
            print(y.sum(), len(pullback(y)))

        threading.stack_size(512 * 1024)
        threading.Thread(target=work).start()
    """
    assert run_script(script) == "144.0 3"
