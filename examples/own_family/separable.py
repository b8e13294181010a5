"""A family of your own. Name it in a study file as `family: separable.py:separable_net`."""

from typing import Literal

from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU}


class Block(nn.Module):
    def __init__(self, width: int, kernel: int, activation: str) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(width, width, kernel, padding="same", groups=width, bias=False),
            nn.BatchNorm2d(width),
            nn.Conv2d(width, width, 1),
            ACTIVATIONS[activation](),
        )

    def forward(self, x):
        return x + self.branch(x)


def separable_net(
    shape: tuple[int, int, int],
    classes: int,
    *,
    width: int = 32,
    blocks: int = 3,
    kernel: int = 3,
    activation: Literal["relu", "gelu"] = "relu",
) -> nn.Module:
    """Residual blocks of a depthwise and a pointwise conv, on 2x2 patches."""
    if kernel % 2 == 0:
        raise ValueError(f"kernel must be odd, not {kernel}")
    return nn.Sequential(
        nn.Conv2d(shape[0], width, 2, stride=2),
        *(Block(width, kernel, activation) for _ in range(blocks)),
        nn.BatchNorm2d(width),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(width, classes),
    )
