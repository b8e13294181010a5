"""Turns layer descriptions into torch modules."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from torch import nn

from archlab.nets import layers, modules
from archlab.nets.classifier import Classifier, initialise
from archlab.nets.layers import Layer, Part
from archlab.nets.network import Init, Shape

# Their output is a new tensor that their backward pass doesn't read, so a ReLU may overwrite it.
_OVERWRITABLE = (nn.BatchNorm2d, modules.Residual)


def build(parts: Iterable[Part], shape: Shape, init: Init) -> Classifier:
    children = OrderedDict[str, nn.Module]()
    for part in parts:
        children[part.name] = _module(part.layer, shape)
        shape = part.layer.measure(shape).shape
    body = nn.Sequential(children)
    drops = [module for module in body.modules() if isinstance(module, modules.DropBranch)]
    for position, drop in enumerate(drops, 1):
        drop.rate *= position / len(drops)
    initialise(body, init)
    return Classifier(body)


def _row(row: Iterable[Layer], shape: Shape) -> Iterator[nn.Module]:
    previous = None
    for layer in row:
        module = _module(layer, shape)
        if isinstance(module, nn.ReLU):
            module.inplace = isinstance(previous, _OVERWRITABLE)
        yield module
        previous, shape = module, layer.measure(shape).shape


def _module(layer: Layer, shape: Shape) -> nn.Module:
    channels, height, width = shape
    match layer:
        case layers.Chain(row):
            return nn.Sequential(*_row(row, shape))
        case layers.Repeat(inner, times):
            return nn.Sequential(*_row([inner] * times, shape))
        case layers.Conv(out, kernel, stride, groups):
            return modules.conv(channels, out, kernel, stride, groups)
        case layers.Norm(eps):
            return nn.BatchNorm2d(channels, eps)
        case layers.ReLU():
            return nn.ReLU()
        case layers.Linear(features):
            return nn.Linear(channels, features)
        case layers.Dropout(rate):
            return nn.Dropout(rate)
        case layers.DropBranch(rate):
            return modules.DropBranch(rate)
        case layers.Scale(factor):
            return modules.Scale(factor)
        case layers.MaxPool():
            return nn.MaxPool2d(3, 2, 1)
        case layers.AveragePool():
            return nn.AvgPool2d((min(2, height), min(2, width)))
        case layers.GlobalPool():
            return modules.GlobalPool()
        case layers.ZeroPad(out, stride):
            return modules.ZeroPad(out - channels, stride)
        case layers.Excite(hidden):
            return modules.Excite(channels, hidden)
        case layers.Gate(exclusive, bias):
            return modules.Gate(channels, exclusive, bias)
        case layers.Residual(branch, shortcut, gate):
            gating = _module(gate, branch.measure(shape).shape) if gate else None
            return modules.Residual(_module(branch, shape), _module(shortcut, shape), gating)
        case layers.DualPath(branch, shortcut, summed):
            return modules.DualPath(_module(branch, shape), _module(shortcut, shape), summed)
        case layers.Dense(branch, times, recompute):
            growth = branch.measure(shape).shape[0]
            inputs = [(channels + i * growth, height, width) for i in range(times)]
            return modules.Dense([_module(branch, each) for each in inputs], recompute)
    raise TypeError(f"no module for {layer!r}")
