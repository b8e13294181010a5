"""Crops and flips of whole N x H x W x C batches. `draws` holds four uniform numbers for each image."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from archlab.trainers.recipe import Side

MIN_AREA = 0.08
MAX_ASPECT = 4 / 3


def centre(images: Tensor, size: Side) -> Tensor:
    top, left = (images.shape[1] - size[0]) // 2, (images.shape[2] - size[1]) // 2
    return images[:, top : top + size[0], left : left + size[1]]


def mirrored(images: Tensor, flips: Tensor) -> Tensor:
    return torch.where(flips[:, None, None, None], images.flip(2), images)


def shifted(images: Tensor, size: Side, pad: int, reflect: bool, draws: Tensor, flips: Tensor) -> Tensor:
    """A random window of each padded image, read in one gather with no padded copy."""
    count, height, width, channels = images.shape
    rows, rows_inside = _window(height, size[0], pad, draws[:, 0], torch.zeros_like(flips))
    columns, columns_inside = _window(width, size[1], pad, draws[:, 1], flips)
    rows = rows + height * torch.arange(count, device=images.device)[:, None]
    pixels = (rows[:, :, None] * width + columns[:, None, :]).flatten()
    windows = images.reshape(-1, channels).index_select(0, pixels).view(count, *size, channels)
    return windows if reflect else windows * (rows_inside[:, :, None] & columns_inside[:, None, :])[..., None]


def _window(length: int, size: int, pad: int, draws: Tensor, flips: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's positions along one axis, reflected at the edges, and which lie inside."""
    steps = torch.arange(size, device=draws.device)
    starts = (draws * (length - size + 2 * pad + 1)).long() - pad
    positions = starts[:, None] + torch.where(flips[:, None], size - 1 - steps, steps)
    reflected = length - 1 - (length - 1 - positions.abs()).abs()
    return reflected, reflected == positions


def resized(images: Tensor, size: Side, draws: Tensor, flips: Tensor) -> Tensor:
    """A window of random area and aspect ratio, scaled to `size`."""
    area = MIN_AREA + (1 - MIN_AREA) * draws[:, 2]
    aspect = ((2 * draws[:, 3] - 1) * math.log(MAX_ASPECT)).exp()
    width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
    x, y = (2 * draws[:, 1] - 1) * (1 - width), (2 * draws[:, 0] - 1) * (1 - height)
    zero = torch.zeros_like(x)
    affine = torch.stack([torch.where(flips, -width, width), zero, x, zero, height, y], 1).view(-1, 2, 3)
    grid = F.affine_grid(affine, [len(images), images.shape[3], *size], align_corners=False)
    windows = F.grid_sample(images.permute(0, 3, 1, 2), grid, padding_mode="border", align_corners=False)
    return windows.permute(0, 2, 3, 1)
