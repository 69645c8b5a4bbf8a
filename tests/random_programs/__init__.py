"""Random programs, on which every way of running an op must agree.

pytest runs a fixed set of seeds. From the repository's root, this runs any range, and shrinks
what fails:

    ./dev python -m tests.random_programs 1000 2000

With OPWRIGHT_MINUTE_GRAINS=1, these small tensors are cut into many tiles, chunks and tasks.
OPWRIGHT_CPU=avx2 or baseline compiles for narrower vectors.
"""
