"""The GPU back end, tested with no GPU: Triton's interpreter runs its kernels under PyTorch.

The interpreter alone hides what would go wrong on a GPU, so `memory.py` watches every access.
From the repository's root, this checks workloads and random programs, and compiles for a GPU:

    ./dev python -m tests.gpu --help
"""
