"""Random programs, on which every way of running an op must agree.

pytest runs a fixed set of seeds. From the repository's root, this runs any range, and shrinks
what fails:

    ./dev python -m tests.random_programs 1000 2000

Each seed has two programs: a general one, and one of `corners`. Seeds take turns at cutting these
small tensors into many tiles, chunks and tasks, and at the schedules for cheap masks.
OPWRIGHT_CPU=avx2 or baseline compiles for narrower vectors. `--decomposed` runs the programs on
PyTorch's decomposed route instead.
"""
