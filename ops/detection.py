"""Ops on the boxes that a detector finds."""

import opwright as ow
from opwright.lang import Tensor, argsort, cast, full, int32, zeros
from opwright.ops._dtypes import require_floating


@ow.op
def nms(boxes: Tensor, scores: Tensor, *, iou_threshold: float = 0.5) -> tuple[Tensor, Tensor]:
    """Non-maximum suppression: the int32 indices of the boxes kept, best first, and their count.

    `boxes` is `[n, 4]`, with rows of `(x1, y1, x2, y2)`. As in torchvision, a box is dropped if its
    intersection over union with a better one that was kept is above `iou_threshold`. The lower
    index wins a tie. The indices are padded with -1 to a length of `n`.

    >>> boxes = np.array([[0.0, 0.0, 4.0, 4.0], [0.0, 0.0, 4.0, 3.0], [5.0, 5.0, 6.0, 6.0]])
    >>> keep, count = ow.ops.nms(boxes, np.array([0.8, 0.9, 0.1]))
    >>> keep.tolist(), count.item()
    ([1, 2, -1], 2)
    """
    require_floating(boxes, "boxes")
    assert boxes.ndim == 2 and boxes.shape[1] == 4, "boxes must be [n, 4]"
    n = len(boxes)
    assert scores.shape == (n,), "scores must have an element for each box"
    assert n < 2**31, "there are too many boxes for int32 indices"
    order = argsort(scores, reverse=True)
    x1, y1, x2, y2 = [boxes[order, k] for k in range(4)]
    area = (x2 - x1) * (y2 - y1)

    keep, count, dropped = full(n, -1, int32), 0, zeros(n, bool)
    for i in range(n):
        if not dropped[i]:
            keep[count] = order[i]
            count += 1
            for j in range(i + 1, n):
                width = max(min(x2[i], x2[j]) - max(x1[i], x1[j]), 0)
                height = max(min(y2[i], y2[j]) - max(y1[i], y1[j]), 0)
                shared = width * height
                dropped[j] |= shared / (area[i] + area[j] - shared) > iou_threshold
    return keep, cast(count, int32)
