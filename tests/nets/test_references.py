"""With the same weights, our networks compute what torchvision's and timm's do."""

from collections import defaultdict, deque

import pytest
import timm
import torch
from timm.models.nasnet import NASNetALarge
from torch import nn
from torchvision.models import get_model
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator

from archlab.errors import InputError
from archlab.nets import Dims, named
from archlab.nets.backbone import fpn_backbone

DIMS = Dims((3, 45, 64), 10)


def layers(model):
    return [
        module for module in model.modules() if isinstance(module, nn.Conv2d | nn.BatchNorm2d | nn.Linear)
    ]


def kind(layer):
    return isinstance(layer, nn.BatchNorm2d), layer.weight.squeeze().shape


def assert_same_function(ours, theirs):
    """Pairs the layers of each shape in order, after giving each BN its own scale and statistics."""
    torch.manual_seed(0)
    x = torch.randn(4, *DIMS.shape)
    queues = defaultdict(deque)
    with torch.no_grad():
        for layer in layers(theirs):
            queues[kind(layer)].append(layer)
            if isinstance(layer, nn.BatchNorm2d):
                layer.weight.uniform_(0.2, 0.6)
                layer.bias.uniform_(0, 0.4)
                layer.momentum = 1.0
        theirs.train()(x)
        for layer in layers(ours):
            source, shapes = queues[kind(layer)].popleft().state_dict(), layer.state_dict()
            layer.load_state_dict(
                {key: value.view(shapes[key].shape) for key, value in source.items()}, assign=True
            )
        wanted = theirs.eval()(x)
        assert not any(queues.values())
        assert wanted.std(0).mean() > 1e-3, "the logits must depend on the image"
        torch.testing.assert_close(ours.eval()(x), wanted, atol=1e-4, rtol=0)


def unfilled(net):
    with torch.device("meta"):
        return net.build(DIMS, "pytorch")


@pytest.mark.parametrize(
    "name", ["resnet18", "resnet50", "wide_resnet50_2", "resnext50_32x4d", "densenet121"]
)
def test_logits_equal_torchvisions(name):
    assert_same_function(unfilled(named(name)), get_model(name, num_classes=10))


@pytest.mark.parametrize(
    ("name", "theirs"), [("dpn68", "dpn68"), ("dpn92", "dpn92"), ("seresnet50-v1.5", "seresnet50")]
)
def test_logits_equal_timms(name, theirs):
    assert_same_function(unfilled(named(name)), timm.create_model(theirs, num_classes=10))


def test_nasnet_is_wired_as_timms():
    theirs = NASNetALarge(10, stem_size=12, num_features=24 * 8, pad_type="")
    for cell in theirs.children():  # we make the layers on the older input first
        for name in list(cell._modules):
            if "prev" not in name and "path" not in name and name != "act":
                cell._modules[name] = cell._modules.pop(name)
    assert_same_function(unfilled(named("nasnet-a-6@4032", {"filters": 8, "stem": 12})), theirs)


@pytest.mark.parametrize("name", ["dpn98", "dpn107", "dpn131", "densenet169", "densenet264d", "resnet200"])
def test_further_imagenet_forms_have_timms_sizes(name):
    net = named(name.removesuffix("d"))
    options = {"growth_rate": 32, "stem_type": ""} if name.endswith("d") else {}
    with torch.device("meta"):
        theirs = timm.create_model(name, **options)
    assert net.size(net.published_dims()).params == sum(
        parameter.numel() for parameter in theirs.parameters()
    )


def test_a_wide_net_is_the_backbone_of_a_detector():
    torch.manual_seed(0)
    net = named("wrn-34-2-imagenet", {"k": 0.125})
    model = net.build(DIMS)
    backbone = fpn_backbone(net, model, channels=8)
    images = torch.rand(2, 3, 64, 64)
    assert [tuple(f.shape[1:]) for f in backbone.body(images).values()] == [
        (8, 16, 16),
        (16, 8, 8),
        (32, 4, 4),
        (64, 2, 2),
    ]

    anchors = AnchorGenerator(((8,), (16,), (32,), (48,), (64,)), ((1.0,),) * 5)
    detector = FasterRCNN(backbone, 2, 64, 64, rpn_anchor_generator=anchors, box_batch_size_per_image=16)
    targets = [{"boxes": torch.tensor([[8.0, 8.0, 40.0, 40.0]]), "labels": torch.tensor([1])}] * 2
    before = model.body.stem[0].weight.clone()
    loss = sum(detector(list(images), targets).values())
    loss.backward()
    torch.optim.SGD(detector.parameters(), 0.1).step()
    assert loss.isfinite()
    assert not torch.equal(model.body.stem[0].weight, before)


@pytest.mark.parametrize("channels", [1, 4])
def test_torchvision_nets_read_any_channels(channels):
    net, dims = named("squeezenet1_1"), Dims((channels, 32, 32), 5)
    model = net.build(dims)
    assert model(torch.zeros(2, *dims.shape)).shape == (2, 5)
    assert model.memory_format == torch.contiguous_format
    assert net.size(dims).params == sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "params", "macs"), [("alexnet", 61_100_840, 0.714), ("googlenet", 6_624_904, 1.498)]
)
def test_torchvision_nets_have_the_sizes_that_it_lists(name, params, macs):
    size = named(name).size(named(name).published_dims())
    assert (size.params, round(size.macs / 1e9, 3)) == (params, macs)


def test_a_torchvision_net_that_needs_larger_images_says_so():
    digits = Dims((1, 8, 8), 10)
    with pytest.raises(InputError, match="can't read 8x8 images; set resize"):
        named("squeezenet1_0").size(digits)
    assert named("squeezenet1_0", {"resize": 64}).build(digits)(torch.zeros(2, 1, 8, 8)).shape == (2, 10)
