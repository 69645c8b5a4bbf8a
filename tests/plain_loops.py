"""Two of `stateful_ops` as Python loops, for a framework to differentiate by itself."""


def elman(xp, x, u, w):
    states = [xp.tanh(x[0] @ u)]
    for t in range(1, len(x)):
        states.append(xp.tanh(x[t] @ u + 0.2 * (states[-1] @ w)))
    return xp.stack(states)


def newton_root(xp, x):
    root = target = 1 + 9 * x * x
    for _ in range(12):
        root = xp.where(abs(root * root - target) > 1e-3, (root + target / root) / 2, root)
    return root
