"""The benchmark's workloads at sizes that the interpreter can run."""

from dataclasses import replace

# A few rows and several vectors, each with a tail; small sizes stay, as they pick the kernel.
LARGEST = {"N": 2, "G": 2, "M": 2, "B": 3, "C": 9, "H": 9, "D": 9, "K": 9, "W": 75, "T": 139}


def small(workload):
    sizes = {name: min(size, LARGEST.get(name, 37)) for name, size in workload.sizes.items()}
    if {"D", "H", "W"} <= sizes.keys():
        sizes["W"] = 9
    if "groups" in workload.attributes:
        sizes["G"] = workload.attributes["groups"]
    if workload.name == "sliding_attention":
        sizes |= {"N": 1, "T": 75}
    if workload.name == "neighbourhood_attention":
        sizes |= {"N": 1, "D": 5}
    if workload.name == "deform_conv3d":
        sizes |= {"D": 2, "H": 3, "W": 4}
    return replace(workload, sizes=sizes)
