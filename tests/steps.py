"""Ways to look through a schedule, as `opwright._testing.schedules` gives it."""

from opwright import _testing


def forward_steps(op, *arguments):
    (steps,) = _testing.schedules(op, *arguments, wrt=())
    return steps


def leaves(steps):
    """The steps, with those of each chunked one in its place."""
    return [leaf for step in steps for leaf in step.steps or [step]]


def kinds(steps):
    return [step.kind for step in leaves(steps)]


def nests(steps):
    return [nest for step in leaves(steps) for nest in step.nests]


def written(steps):
    """The tensors that they write, whole or not."""
    return [name for step in leaves(steps) for name in step.writes]
