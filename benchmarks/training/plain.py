"""Networks and loops as a PyTorch user writes them. They share no code with archlab."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)


def activation(width: int, dropout: float = 0) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(inplace=True), *([nn.Dropout(dropout)] if dropout else [])]


def head(width: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)]


def stages(block: Callable[..., nn.Module], stem: int, width: float, count: int) -> Iterable[nn.Module]:
    inputs = stem
    for stage in range(3):
        for index in range(count):
            outputs = round(width * 2**stage)
            yield block(inputs, outputs, 2 if stage and not index else 1, stage)
            inputs = outputs


class WideBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, dropout: float, last: int = 3) -> None:
        super().__init__()
        self.first = nn.Sequential(*activation(inputs))
        self.rest = nn.Sequential(
            conv(inputs, width, 3, stride), *activation(width, dropout), conv(width, width, last)
        )
        self.project = conv(inputs, width, 1, stride) if inputs != width else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.first(x)
        return self.rest(active) + (self.project(active) if self.project else x)


class PostBlock(nn.Module):
    def __init__(self, branch: list[nn.Module], shortcut: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), shortcut

    def forward(self, x: Tensor) -> Tensor:
        out = self.branch(x)
        out += self.shortcut(x)
        return F.relu(out, inplace=True)


class DenseLayer(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)


def wrn(depth: int, k: float, dropout: float = 0, last: int = 3, channels: int = 3) -> nn.Module:
    blocks = stages(
        lambda i, w, stride, _: WideBlock(i, w, stride, dropout, last), 16, 16 * k, (depth - 4) // 6
    )
    return nn.Sequential(conv(channels, 16, 3), *blocks, *activation(round(64 * k)), *head(round(64 * k)))


def resnet20() -> nn.Module:
    def block(inputs: int, width: int, stride: int, _: int) -> nn.Module:
        def padded(x: Tensor) -> Tensor:
            return F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, width - inputs))

        branch = [conv(inputs, width, 3, stride), *activation(width), conv(width, width, 3)]
        return PostBlock([*branch, nn.BatchNorm2d(width)], padded if stride > 1 else nn.Identity())

    return nn.Sequential(conv(3, 16, 3), *activation(16), *stages(block, 16, 16, 3), *head(64))


def resnext(depth: int, groups: int, group_width: int, channels: int = 3) -> nn.Module:
    """At a quarter of the paper's width."""

    def block(inputs: int, width: int, stride: int, stage: int) -> nn.Module:
        inner = groups * group_width << stage
        branch = [conv(inputs, inner, 1), *activation(inner), conv(inner, inner, 3, stride, groups)]
        branch += [*activation(inner), conv(inner, width, 1), nn.BatchNorm2d(width)]
        project = [conv(inputs, width, 1, stride), nn.BatchNorm2d(width)] if inputs != width else []
        return PostBlock(branch, nn.Sequential(*project))

    blocks = stages(block, 16, 64, (depth - 2) // 9)
    return nn.Sequential(conv(channels, 16, 3), *activation(16), *blocks, *head(256))


def densenet_bc(depth: int, growth: int, channels: int = 3) -> nn.Module:
    width, inner = 2 * growth, 4 * growth
    layers = [conv(channels, width, 3)]
    for stage in range(3):
        for _ in range((depth - 4) // 6):
            layers.append(
                DenseLayer(
                    *activation(width), conv(width, inner, 1), *activation(inner), conv(inner, growth, 3)
                )
            )
            width += growth
        if stage < 2:
            layers += [*activation(width), conv(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
    return nn.Sequential(*layers, *activation(width), *head(width))


class Augmented(Dataset):
    """As torchvision's CIFAR10, with the usual transforms."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = images, labels
        crop = transforms.RandomCrop(images.shape[1], padding=images.shape[1] // 8, padding_mode="reflect")
        scale = transforms.Normalize(0.5, 0.25)
        self.transform = transforms.Compose(
            [crop, transforms.RandomHorizontalFlip(), transforms.ToTensor(), scale]
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index].squeeze())), int(self.labels[index])


def loader(images: np.ndarray, labels: np.ndarray, batch_size: int, workers: int, device: str) -> DataLoader:
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": device == "cuda"}
    return DataLoader(Augmented(images, labels), batch_size, shuffle=True, drop_last=True, **options)


def trainer(model: Any, device: str) -> Callable[[Iterable[Any]], None]:
    """A function that trains on some batches."""
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=5e-4, nesterov=True)

    def train(batches: Iterable[Any]) -> None:
        for images, labels in batches:
            images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = F.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()

    return train
