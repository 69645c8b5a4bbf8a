"""The ops of `workloads/ops` and of the examples, as an expert in PyTorch would write them.

Where it is not plain which of two ways is faster, both are here, and the faster counts.
"""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from bench.runners import Formula


def grid_sample(x: Tensor, points: Tensor) -> Tensor:
    return functional.grid_sample(x, points, align_corners=False)


def flow_warp(x: Tensor, flow: Tensor) -> Tensor:
    H, W = x.shape[2:]
    col, row = flow[:, 0] + torch.arange(W), flow[:, 1] + torch.arange(H)[:, None]
    return grid_sample(x, torch.stack([(2 * col + 1) / W - 1, (2 * row + 1) / H - 1], -1))


def roi_align(x: Tensor, boxes: Tensor, size: int, samples: int, scale: float) -> Tensor:
    import torchvision  # The other formulas serve without it.

    return torchvision.ops.roi_align(x, boxes.float(), size, scale, samples, aligned=True)


def upsample(x: Tensor, factor: int) -> Tensor:
    return functional.interpolate(x, scale_factor=factor, mode="bilinear")


def deform_conv3d(x: Tensor, offset: Tensor, w: Tensor) -> Tensor:
    N, D, H, W, _ = x.shape
    voxels = torch.cartesian_prod(torch.arange(D), torch.arange(H), torch.arange(W))
    taps = torch.cartesian_prod(*(torch.arange(size) - size // 2 for size in w.shape[:3]))
    places = offset.reshape(N, D * H * W, -1, 3).transpose(1, 2) + (taps[:, None] + voxels)
    points = ((2 * places + 1) / torch.tensor([D, H, W]) - 1).flip(-1)
    samples = grid_sample(x.movedim(-1, 1), points[:, None]).reshape(N, -1, D * H * W)
    filters = w.permute(3, 0, 1, 2, 4).flatten(0, 3)
    return (samples.mT @ filters).reshape(N, D, H, W, -1)


def pyramid_attention(
    fine: Tensor, middle: Tensor, coarse: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    N, Q, M, _, _ = weights.shape
    points = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    shares = weights.transpose(1, 2).flatten(0, 1)[:, None]
    total: Tensor = sum(
        (
            grid_sample(value.permute(0, 3, 4, 1, 2).flatten(0, 1), points[:, :, l])
            * shares[:, :, :, l]
        ).sum(-1)
        for l, value in enumerate([fine, middle, coarse])
    )
    return total.reshape(N, M, -1, Q).permute(0, 3, 1, 2)


def shifts(x: Tensor, size: int) -> list[Tensor]:
    """Views of an image in a border of zeros, one for each place in a square window."""
    H, W = x.shape[-2:]
    padded = functional.pad(x, [size // 2] * 4)
    return [padded[..., r : r + H, s : s + W] for r, s in product(range(size), repeat=2)]


def patches(x: Tensor, size: int) -> Tensor:
    """[N, C, H, W] as [N, C, size * size, H, W]."""
    N, C, H, W = x.shape
    return functional.unfold(x, size, padding=size // 2).view(N, C, -1, H, W)


def correlation(a: Tensor, b: Tensor, radius: int) -> Tensor:
    return torch.stack([(a * shifted).mean(1) for shifted in shifts(b, 2 * radius + 1)], 1)


def involution(x: Tensor, kernels: Tensor) -> Tensor:
    _, G, R, _, _, _ = kernels.shape
    products = patches(x, R).unflatten(1, (G, -1)) * kernels.flatten(2, 3)[:, :, None]
    return products.sum(3).flatten(1, 2)


def involution_by_shifts(x: Tensor, kernels: Tensor) -> Tensor:
    _, G, R, _, _, _ = kernels.shape
    taps = kernels.flatten(2, 3)[:, :, None].unbind(3)
    total: Tensor = sum(tap * near for tap, near in zip(taps, shifts(x.unflatten(1, (G, -1)), R)))
    return total.flatten(1, 2)


def grouped_conv(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv2d(x, w, padding=w.shape[2] // 2, groups=x.shape[1] // w.shape[1])


def causal_conv(x: Tensor, w: Tensor) -> Tensor:
    C, K = w.shape
    return functional.conv1d(functional.pad(x, [K - 1, 0]), w[:, None], groups=C)


def causal_conv_by_shifts(x: Tensor, w: Tensor) -> Tensor:
    T, K = x.shape[2], w.shape[1]
    padded = functional.pad(x, [K - 1, 0])
    return sum(w[:, k, None] * padded[..., k : k + T] for k in range(K))


def response_norm(x: Tensor, size: int, alpha: float, axis: int) -> Tensor:
    """Faster than `functional.local_response_norm`, which goes through a 3-D average pooling."""
    squares = functional.pad(x * x, [0, 0] * (x.ndim - 1 - axis) + [size // 2] * 2)
    energy = sum(squares.narrow(axis, k, x.shape[axis]) for k in range(size))
    return x * (1 + alpha / size * energy) ** -0.75


def channel_response_norm(x: Tensor, size: int, alpha: float) -> Tensor:
    return response_norm(x, size, alpha, axis=1)


def local_response_norm(x: Tensor, size: int, alpha: float) -> Tensor:
    return response_norm(x, size, alpha, axis=3)


def max_pool(x: Tensor, size: int, stride: int) -> Tensor:
    return functional.max_pool2d(x, size, stride, padding=size // 2)


def max_pool_with_indices(x: Tensor) -> Tensor:
    return functional.max_pool2d(x.movedim(-1, 1), 2, return_indices=True)[0].movedim(1, -1)


def max_unpool(pooled: Tensor, indices: Tensor, height: int, width: int) -> Tensor:
    N, _, _, C = pooled.shape
    y = pooled.new_zeros(N, height * width, C)
    return y.scatter_(1, indices.flatten(1, 2), pooled.flatten(1, 2)).view(N, height, width, C)


def bilateral_filter(x: Tensor, sigma_space: Tensor, sigma_colour: Tensor, radius: int) -> Tensor:
    size, image = 2 * radius + 1, x.movedim(-1, 1).contiguous()
    near, inside = patches(image, size), patches(torch.ones_like(image[:1, :1]), size)
    squares = torch.arange(-radius, radius + 1) ** 2
    place = (squares[:, None] + squares).view(-1, 1, 1) / sigma_space**2
    colour = (near - image[:, :, None]).square().sum(1, keepdim=True) / sigma_colour**2
    weights = inside * torch.exp(-(place + colour) / 2)
    return ((weights * near).sum(2) / weights.sum(2)).movedim(1, -1)


def sliding_attention(q: Tensor, k: Tensor, v: Tensor, radius: int) -> Tensor:
    """Blocks of queries, each of which attends under a mask to the keys that it can reach."""
    T, block = q.shape[2], 2 * radius
    spare, reach = -T % block, block + 2 * radius
    queries = functional.pad(q, [0, 0, 0, spare]).flatten(0, 1).unflatten(1, (-1, block))
    keys, values = (
        functional.pad(x, [0, 0, radius, radius + spare]).flatten(0, 1).unfold(1, reach, block)
        for x in (k, v)
    )
    here = torch.arange(T + spare).view(-1, block, 1)
    there = here[:, :1] - radius + torch.arange(reach)
    hidden = ((here - there).abs() > radius) | (there < 0) | (there >= T)
    scores = (queries @ keys * q.shape[3] ** -0.5).masked_fill(hidden, -1e30)
    return (scores.softmax(-1) @ values.mT).flatten(1, 2)[:, :T].reshape(v.shape)


def window_starts(extent: int, size: int) -> Tensor:
    return (torch.arange(extent) - size // 2).clamp(0, extent - size)


def neighbourhood_attention(q: Tensor, k: Tensor, v: Tensor, size: int) -> Tensor:
    """Each row of queries attends under a mask to the rows of keys that its windows span."""
    N, M, D, H, W = q.shape
    rows = (window_starts(H, size)[:, None] + torch.arange(size)).flatten()
    reach = torch.arange(W) - window_starts(W, size)[:, None]
    mask = ((reach >= 0) & (reach < size)).repeat(1, size)
    queries, keys, values = (x.flatten(0, 1).movedim(1, -1).contiguous() for x in (q, k, v))
    keys, values = (x.index_select(1, rows).view(N * M, H, size * W, D) for x in (keys, values))
    y = functional.scaled_dot_product_attention(queries, keys, values, mask)
    return y.movedim(-1, 1).unflatten(0, (N, M))


def segment_mean(x: Tensor, ids: Tensor, segments: int) -> Tensor:
    counts = x.new_zeros(segments).index_add_(0, ids, x.new_ones(len(ids)))
    return x.new_zeros(segments, x.shape[1]).index_add_(0, ids, x) / counts.clamp(min=1)[:, None]


def segment_max(x: Tensor, ids: Tensor, segments: int) -> Tensor:
    return x.new_zeros(segments, x.shape[1]).scatter_reduce(0, ids[:, None].expand_as(x), x, "amax")


def splat(x: Tensor, flow: Tensor) -> Tensor:
    N, C, H, W = x.shape
    col, row = flow[:, 0] + torch.arange(W), flow[:, 1] + torch.arange(H)[:, None]
    y = x.new_zeros(N, C, H * W)
    for a, b in product(range(2), repeat=2):
        p, q = row.detach().floor() + a, col.detach().floor() + b
        inside = (p >= 0) & (p < H) & (q >= 0) & (q < W)
        share = inside * (1 - (row - p).abs()) * (1 - (col - q).abs())
        index = (inside * (p * W + q)).long().view(N, 1, -1).expand_as(y)
        y.scatter_add_(2, index, (x * share[:, None]).flatten(2))
    return y.view_as(x)


def pillar_pool(x: Tensor, cells: Tensor, count: int) -> Tensor:
    return x.new_zeros(*x.shape[:2], count).scatter_add_(2, cells[:, None].expand_as(x), x)


def message_passing(x: Tensor, source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    return torch.zeros_like(x).index_add_(0, target, x.index_select(0, source) * weights[..., None])


def graph_attention(x: Tensor, source: Tensor, target: Tensor, scores: Tensor) -> Tensor:
    index, nodes = target[:, None].expand_as(scores), x.new_zeros(x.shape[:2])
    top = nodes.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    weights = (scores - top.index_select(0, target)).exp()
    totals = nodes.index_add(0, target, weights).index_select(0, target)
    return message_passing(x, source, target, weights / totals)


def manhattan_distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b, p=1)


def manhattan_by_broadcasting(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, None] - b).abs().sum(-1)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """By one matrix product, of the points with their norms appended."""
    norms, ones = a.square().sum(-1, keepdim=True), torch.ones_like(a[..., :1])
    left = torch.cat([-2 * a, norms, ones], -1)
    norms, ones = b.square().sum(-1, keepdim=True), torch.ones_like(b[..., :1])
    return left @ torch.cat([b, ones, norms], -1).mT


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """Finds the nearest points with no gradient, and then measures only to those."""

    def one_way(a: Tensor, b: Tensor) -> Tensor:
        nearest = squared_distances(a.detach(), b.detach()).min(2).indices
        return (a - b.gather(1, nearest[..., None].expand_as(a))).square().sum(2).mean(1)

    return one_way(a, b) + one_way(b, a)


def kernel_sum(a: Tensor, b: Tensor, values: Tensor) -> Tensor:
    return torch.exp(squared_distances(a, b) * -0.5) @ values


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, eps=1e-5)


def channel_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(1, keepdim=True)
    scale = torch.rsqrt(centred.square().mean(1, keepdim=True) + 1e-5)
    return centred * scale * gain[:, None, None] + bias[:, None, None]


def channel_norm_by_permuting(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x.movedim(1, -1), gain.shape, gain, bias).movedim(-1, 1)


def group_norm(x: Tensor, gain: Tensor, bias: Tensor, groups: int) -> Tensor:
    return functional.group_norm(x, groups, gain, bias)


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


# Each takes the workload's inputs, and by name its run-time ints and attributes.
FORMULAS: dict[str, list[Formula]] = {
    "grid_sample": [grid_sample],
    "flow_warp": [flow_warp],
    "volume_sample": [grid_sample],
    "roi_align": [roi_align],
    "upsample": [upsample],
    "deform_conv3d": [deform_conv3d],
    "pyramid_attention": [pyramid_attention],
    "correlation": [correlation],
    "involution": [involution, involution_by_shifts],
    "grouped_conv": [grouped_conv],
    "causal_conv": [causal_conv, causal_conv_by_shifts],
    "channel_response_norm": [channel_response_norm],
    "local_response_norm": [local_response_norm],
    "max_pool": [max_pool],
    "max_pool_with_indices": [max_pool_with_indices],
    "max_unpool": [max_unpool],
    "bilateral_filter": [bilateral_filter],
    "sliding_attention": [sliding_attention],
    "neighbourhood_attention": [neighbourhood_attention],
    "segment_mean": [segment_mean],
    "segment_max": [segment_max],
    "splat": [splat],
    "pillar_pool": [pillar_pool],
    "message_passing": [message_passing],
    "graph_attention": [graph_attention],
    "manhattan_distances": [manhattan_distances, manhattan_by_broadcasting],
    "euclidean_distances": [torch.cdist],
    "chamfer": [chamfer],
    "kernel_sum": [kernel_sum],
    "rms_norm": [rms_norm],
    "channel_norm": [channel_norm, channel_norm_by_permuting],
    "group_norm": [group_norm],
    "softmax": [softmax],
}
