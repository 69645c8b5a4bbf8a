"""Non-maximum suppression, against torchvision's."""

import numpy as np
import pytest
import torch
import torchvision
from numpy.testing import assert_array_equal

from opwright import ops


def check(boxes, scores, threshold):
    kept = torchvision.ops.nms(torch.tensor(boxes), torch.tensor(scores), threshold).numpy()
    keep, count = ops.nms(boxes, scores, iou_threshold=threshold)
    assert count.dtype == np.int32 and count == len(kept)
    padded = np.pad(kept, (0, len(boxes) - len(kept)), constant_values=-1).astype(np.int32)
    assert_array_equal(keep, padded, strict=True)


@pytest.mark.parametrize(("threshold", "dtype"), [(0.5, np.float32), (0.0, np.float64)])
def test_random_boxes(rng, threshold, dtype):
    for n in (0, 1, 2, 37, 1500):
        corners, sizes = rng.uniform(0, 60, (n, 2)), rng.uniform(5, 40, (n, 2))
        boxes = np.concatenate([corners, corners + sizes], 1).astype(dtype)
        check(boxes, rng.random(n).astype(dtype), threshold)


def test_ties_and_boxes_that_are_equal_empty_or_inside_out(rng):
    boxes = rng.integers(0, 5, (300, 4)).astype(np.float32)
    check(boxes, rng.integers(0, 4, 300).astype(np.float32), 0.5)


def test_a_dropped_box_drops_no_other():
    boxes = np.float32([[0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1]])
    assert ops.nms(boxes, np.float32([3, 2, 1]))[0].tolist() == [0, 2, -1]


def test_boxes_need_four_coordinates():
    with pytest.raises(ValueError, match=r"boxes must be \[n, 4\]"):
        ops.nms(np.zeros((3, 5)), np.zeros(3))
