"""3x3 convolution by Winograd's F(4x4, 3x3): a quarter of the multiplies, as batched matrix products.

An image is cut into 6x6 tiles that overlap by 2. Tiles and kernels go to a 36-point basis, in which the
convolution is 36 independent products over channels, and the result comes back as 4x4 tiles.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

LEAST_CHANNELS = 48  # below this, changing basis costs more than it saves
CHUNK_TILES = 256  # at a time, so that the 36 planes stay in cache; more where the kernels are large


def _bases() -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook's matrices for tiles, kernels and outputs, at five points and infinity."""
    points = torch.tensor([0, 1, -1, 0.5, -2], dtype=torch.float64)

    def powers(count: int) -> Tensor:
        return torch.cat([torch.vander(points, count, increasing=True), torch.eye(count)[-1:]])

    return powers(6).inverse().T.contiguous().float(), powers(3).float(), powers(4).float()


_TILE, _KERNEL, _OUTPUT = _bases()  # 6 x 6, 6 x 3 and 6 x 4


class _Convolution(torch.autograd.Function):
    """On N x H x W x C images whose sides are multiples of 4."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        kernels = _into(_KERNEL, weight.permute(2, 3, 1, 0), len(weight))
        y = x.new_empty(*x.shape[:3], len(weight))
        for part, tiles in _tiles(x, len(weight)):
            _put(torch.bmm(tiles, kernels), y[part])
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        """The input's gradient is a convolution of dy, and the weight's reuses that one's tiles."""
        x, weight = ctx.saved_tensors
        width, channels = weight.shape[:2]
        kernels = _into(_KERNEL.flip(1), weight.permute(2, 3, 0, 1), channels)
        dx, sums = x.new_empty(x.shape), torch.zeros_like(kernels)
        for part, tiles in _tiles(dy, channels):
            _put(torch.bmm(tiles, kernels), dx[part])
            sums.baddbmm_(tiles.mT, _into(_OUTPUT, _squares(x[part]), channels))
        return dx, _change(_KERNEL.flip(1).T, sums).view(3, 3, width, channels).permute(2, 3, 0, 1)


def pays(x: Tensor, weight: Tensor) -> bool:
    """A rule on shapes alone, so that a seeded run repeats."""
    count, channels, height, width = x.shape
    whole_tiles = height % 4 == width % 4 == 0
    # Changing the kernels' basis is a fixed cost, which takes enough tiles to repay.
    return whole_tiles and min(channels, len(weight)) >= LEAST_CHANNELS and count * height * width >= 64 * 16


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    """As `conv2d(x, weight, padding=1)`, fastest in channels-last layout."""
    return _Convolution.apply(x.permute(0, 2, 3, 1), weight).permute(0, 3, 1, 2)


def _tiles(images: Tensor, other_channels: int) -> Iterator[tuple[slice, Tensor]]:
    """A few images at a time, as 36 x tiles x channels."""
    count, height, width, channels = images.shape
    tiles = max(CHUNK_TILES, min(channels, other_channels) // 2)
    step = min(count, max(1, tiles * 16 // (height * width)))
    padded = images.new_zeros(step, height + 2, width + 2, channels)
    for start in range(0, count, step):
        chunk = padded[: count - start]
        chunk[:, 1:-1, 1:-1] = images[start : start + step]
        windows = chunk.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        yield slice(start, start + step), _into(_TILE, windows, channels)


def _squares(images: Tensor) -> Tensor:
    """A view of 4 x 4 x N x rows x columns x C."""
    return images.unflatten(2, (-1, 4)).unflatten(1, (-1, 4)).permute(2, 4, 0, 1, 3, 5)


def _into(basis: Tensor, values: Tensor, last: int) -> Tensor:
    return _change(basis, values).view(36, -1, last)


def _change(basis: Tensor, values: Tensor) -> Tensor:
    """Changes the basis of the first two axes, and swaps them; the way back swaps them again.

    The products are batched, since MKL gives a single product of so few rows only one thread.
    """
    new, old = basis.shape
    half = torch.bmm(basis.expand(old, new, old), values.reshape(old, old, -1))
    return torch.bmm(basis.expand(new, new, old), half.transpose(0, 1))


def _put(products: Tensor, images: Tensor) -> None:
    squares = _squares(images)
    squares.copy_(_change(_OUTPUT.T, products).view(squares.shape))
