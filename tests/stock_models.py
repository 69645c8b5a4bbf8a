"""What the frameworks' tests of `replace_matmul` on stock models share."""

import numpy as np


class Multiplier:
    """An `fn` that counts its own multiply-adds, and scales its products by `gain`."""

    def __init__(self, gain=1.0):
        self.gain = gain
        self._sizes = []

    def __call__(self, a, b):
        assert a.ndim == b.ndim == 2
        self._sizes.append(a.size * b.shape[1])
        return self.gain * (a @ b)

    @property
    def multiply_adds(self):
        return sum(self._sizes)


class Witness:
    """An `fn` that notes what it is told, and doubles the products that have a weight."""

    def __init__(self):
        self.calls = []

    def __call__(self, a, b, product):
        self.calls.append((product, dict(a=a, b=b).get(product.weight)))
        return (2 if product.weight else 1) * (a @ b)

    def told(self, backward=False):
        """Each layer and weight, once."""
        return {(p.layer, p.weight) for p, _ in self.calls if p.backward == backward}

    def check_weights(self, weights):
        """What was called a weight has only elements of its layer's."""
        assert any(operand is not None for _, operand in self.calls)
        for product, operand in self.calls:
            if operand is not None:
                assert np.isin(operand, np.append(weights[product.layer], 0)).all(), product


def assert_all_close(actual, expected, tolerance=2e-5):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * abs(theirs).max())


def check_replaced(replace_matmul, model, evaluate, forward, backward=None):
    """Holds a model that has no biases to the stock one, to a count by hand, and to a zero `fn`.

    `evaluate` gives a model's output and then its gradients, by its weights and its input. A
    product has two gradients of its own size, unless `backward` gives another count.
    """
    fn = Multiplier()
    replaced = replace_matmul(model, fn)
    expected = evaluate(model)
    assert all(np.asarray(array).any() for array in expected)
    assert_all_close(evaluate(replaced), expected)

    report, backward = replaced.report, 2 * forward if backward is None else backward
    assert (report.forward_multiply_adds, report.backward_multiply_adds) == (forward, backward)
    assert fn.multiply_adds == forward + backward
    assert not report.unreplaced

    fn.gain = 0.0
    assert not any(np.asarray(array).any() for array in evaluate(replaced))


def lopsided(a, b):
    """An `fn` that tells its operands apart, so that `lopsided(b.T, a.T).T` is another product."""
    return np.abs(a) @ b


# Of every order of the result's axes, since a framework may choose the order of the factors by it.
EQUATIONS = [
    "ij,jk->ik",
    "ij,jk->ki",
    "ji,kj",
    "kj,ji",
    "bij,bjk->bik",
    "bij,bjk->ikb",
    "bij,bjk->bki",
    "...ij,...jk->...ik",
    "...j,jk->k...",
    "ij,j->i",
    "j,jk->k",
    "ij,ij->i",
    "ij,ji->",
]


def operands_for(equation, rng):
    """The operands of an `einsum`, and its result under `lopsided`."""
    sizes, terms = dict(b=2, i=3, j=4, k=5), equation.replace("...", "b").split("->")[0].split(",")
    a, b = (rng.normal(size=[sizes[label] for label in term]).astype("float32") for term in terms)
    return a, b, np.einsum(equation, np.abs(a), b)
