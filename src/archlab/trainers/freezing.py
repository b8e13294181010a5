"""What a module brings along that training must leave alone: frozen parts, and statistics that were loaded."""

from collections.abc import Iterator

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


def has_statistics(norm: _BatchNorm) -> bool:
    return (
        norm.running_var is not None and not norm.running_var.is_meta and bool((norm.running_var != 1).any())
    )


def frozen_parts(module: nn.Module) -> Iterator[nn.Module]:
    """Of a module as it was built: the parts that stay in evaluation mode."""
    for part in module.children():
        weights = list(part.parameters())
        fixed = bool(weights) and not any(weight.requires_grad for weight in weights)
        if isinstance(part, _BatchNorm):
            singled_out = module.training and not part.training
            yield from (
                [part] if singled_out or (fixed and (has_statistics(part) or not part.training)) else []
            )
        else:
            yield from [part] if fixed and not part.training else frozen_parts(part)
