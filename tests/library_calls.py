"""One valid call of each op in the library, at sizes of the test's choosing."""

import numpy as np

from comparison import normal

NO_GRADIENT = {
    "is_non_decreasing",
    "is_strictly_increasing",
    "logical_xor",
    "nms",
    "sobol_sample",
    "zero_fraction",
}


def call_of(name, rng, n=2, m=5, c=6):
    """(arguments, attributes), for a batch of `n`, `m` rows, and `c` channels on the last axis."""

    def floats(*shape):
        return normal(rng, *shape)

    def positive(*shape):
        return np.abs(floats(*shape)) + np.float32(0.5)

    def below(limit, *shape):
        return rng.integers(0, limit, shape)

    count = 2 * n * m
    match name:
        case "batch_norm_training":
            return (floats(n, m, c), floats(c), floats(c)), {}
        case "batch_normalization":
            return (floats(n, m, c), floats(c), positive(c), floats(c), floats(c)), {}
        case "concat":
            return ([floats(n, m), floats(n, c)],), dict(axis=1)
        case "confusion_matrix":
            return (below(m, n * c), below(m, n * c), m, floats(n * c)), {}
        case "conv":
            return (floats(n, m, m, c), floats(3, 3, c, c), floats(c)), dict(padding="same")
        case "conv_transpose":
            return (floats(n, m, m, c), floats(3, 3, c, c), floats(c)), dict(stride=2)
        case "ctc_loss":
            # Every target fits in its frames, with a blank between any two labels.
            targets, lengths = below(c + 1, n, m) + 1, (below(3, n) + 2 * m, below(m + 1, n))
            return (-positive(2 * m + 2, n, c + 2), targets, *lengths), {}
        case "cummax" | "cumsum" | "logcumsumexp":
            return (floats(n, m, c),), dict(axis=1)
        case "cumprod":
            return (1 + floats(n, m, c) / 4,), dict(axis=1)
        case "deform_conv2d":
            # Odd sixteenths are off the kinks, and exact in every float dtype.
            offset = (np.floor(floats(n, m, m, 18) * 8) + np.float32(0.5)) / 8
            tensors = floats(n, m, m, c), offset, floats(3, 3, c, c), floats(c), floats(n, m, m, 9)
            return tensors, dict(padding=1)
        case "depthwise_conv3d":
            return (floats(n, 3, m, m, c), floats(3, 3, 3, c, 1), floats(c)), dict(padding="same")
        case "embedding_bag":
            row_splits = np.array([0, *np.sort(below(count + 1, n)), count])
            return (floats(m, c), below(m, count), row_splits, positive(count)), dict(mode="mean")
        case "global_owa_pool":
            return (floats(n, m, 3, c), floats(3 * m, c)), {}
        case "is_non_decreasing" | "is_strictly_increasing":
            return (np.arange(m * c, dtype=np.float32).reshape(m, c),), {}
        case "lbeta":
            return (positive(m, c),), {}
        case "lfilter":
            stable = np.float32([2, 0, 0]) + np.tanh(floats(3)) / 2
            return (floats(4), stable, floats(n, m, c)), dict(axis=1)
        case "logical_xor":
            return (floats(m, c) > 0, floats(c) > 0), {}
        case "matmul":
            return (floats(n, m, c), floats(c, c)), {}
        case "nms":
            corners = floats(n * m, 2) / 2
            boxes = np.concatenate([corners, corners + positive(n * m, 2)], 1)
            return (boxes, floats(n * m)), dict(iou_threshold=0.25)
        case "owa_pool":
            return (floats(n, m, m, c), floats(9, c)), dict(size=3, stride=2)
        case "polyval":
            return ([floats(c), floats(1), floats(c)], floats(m, c)), {}
        case "rnnt_loss":
            lengths = below(m + 1, n) + 1, below(4, n)
            return (floats(n, m + 1, 4, c + 2), below(c + 1, n, 3), *lengths), {}
        case "scalar_mul":
            return (floats(), floats(m, c)), {}
        case "selective_scan":
            x, delta, z = (floats(n, m, c) for _ in range(3))
            tensors = x, delta, -positive(c, 4), floats(n, m, 4), floats(n, m, 4), floats(c), z
            return (*tensors, floats(c)), dict(delta_softplus=True)
        case "separable_conv3d":
            return (floats(n, 3, m, m, c), floats(2, 2, 2, c, 2), floats(1, 1, 1, 2 * c, c)), {}
        case "sobol_sample":
            return (c, m, n), {}
        case "sparse_softmax_cross_entropy_with_logits":
            return (below(c + 1, m), floats(m, c + 1)), {}
        case "strip_pool_combine":
            return (floats(n, m, 3, c), floats(n, 3, m + 3, c)), {}
        case "einsum":
            return (floats(n, m, 3), floats(c, n, 3)), dict(equation="bik,jbk->bji")
        case "tensordot":
            return (floats(n, m, 3), floats(3, n, c)), dict(axes=((0, 2), (1, 0)))
        case "top_k":
            return (floats(m, c), c // 2), {}
        case "zero_fraction":
            return (floats(m, c).round(),), {}
        case _ if name.startswith("sparse_segment_"):
            return (floats(m, c), below(m, count), np.sort(below(m, count)), m + 1), {}
        case _ if name.startswith("unsorted_segment_"):
            return (floats(count, c), below(m + 1, count) - 1, m + 1), {}
        case _ if name.startswith("reduce_") or name in ("l2_normalize", "moments"):
            return (floats(m, c),), dict(axis=1)
    raise KeyError(name)


def map_arrays(function, value):
    """`value`, with `function` applied to each array in its lists, tuples and dicts."""
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    # An older `torch.compile` cannot trace a union of types.
    if isinstance(value, (list, tuple)):
        return type(value)(map_arrays(function, item) for item in value)
    return function(value) if isinstance(value, np.ndarray) else value


def arrays_in(value):
    found = []
    map_arrays(found.append, value)
    return found
