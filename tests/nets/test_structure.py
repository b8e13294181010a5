"""What counts can't see: the order of layers, what a shortcut reads, and how the losses work."""

import pytest
import torch
from torch import fx, nn
from torch.nn import functional as F

from archlab.errors import InputError
from archlab.nets import Dims, modules, named
from archlab.nets.families import capsules
from archlab.nets.families.nasnet_cells import Cell
from archlab.tasks.classification import TASK, margin_loss

DIMS = Dims((3, 8, 8), 4)
LETTERS = {nn.Conv2d: "W", nn.BatchNorm2d: "B", nn.ReLU: "R", nn.Dropout: "D", nn.Linear: "L"}


def built(name, **knobs):
    torch.manual_seed(0)
    return named(name, knobs).build(DIMS)


def spelt(module):
    """The layers as letters, with a residual block as (branch+shortcut) and a dense layer as [branch]."""
    if isinstance(module, modules.Residual):
        return f"({spelt(module.branch)}+{spelt(module.shortcut)})"
    if isinstance(module, modules.Dense):
        return "".join(f"[{spelt(branch)}]" for branch in module.branches)
    if isinstance(module, modules.Excite):
        return "S"
    own = "".join(letter for cls, letter in LETTERS.items() if isinstance(module, cls))
    return own + "".join(map(spelt, module.children()))


def find(model, cls):
    return [module for module in model.modules() if isinstance(module, cls)]


@pytest.mark.parametrize(
    ("place", "stage", "head"),
    [
        ("none", "BR(WBRWBRW+W)(BRWBRWBRW+)", "BRL"),
        ("between", "BR(WBRDWBRDW+W)(BRWBRDWBRDW+)", "BRL"),
        ("before", "BR(DWBRWBRW+W)(DBRWBRWBRW+)", "BRL"),
        ("after", "BR(WBRWBRWD+W)(BRWBRWBRWD+)", "BRL"),
        ("head", "BR(WBRWBRW+W)(BRWBRWBRW+)", "BRDL"),
    ],
)
def test_dropout_goes_where_it_is_asked(place, stage, head):
    body = built("wrn", l=3, blocks=2, dropout=place).body
    assert (spelt(body.stage2), spelt(body.head)) == (stage, head)


@pytest.mark.parametrize(
    ("place", "layer", "transition"),
    [("between", "[BRWBRDW]", "BRW"), ("after", "[BRWBRWD]", "BRW"), ("every_conv", "[BRWDBRWD]", "BRWD")],
)
def test_dropout_in_a_densenet(place, layer, transition):
    body = built("densenet-bc-10-4", dropout=place).body
    assert (spelt(body.stem), spelt(body.stage1), spelt(body.transition1)) == ("W", layer, transition)


@pytest.mark.parametrize(
    ("order", "stem", "stage", "head"),
    [
        ("original", "WBR", "(WBRWB+WB)R(WBRWB+)R", "L"),
        ("bn_after_add", "WBR", "(WBRW+W)BR(WBRW+)BR", "L"),
        ("relu_before_add", "WBR", "(WBRWBR+WB)(WBRWBR+)", "L"),
        ("relu_pre", "WB", "R(WBRWB+WB)(RWBRWB+)", "RL"),
        ("full_pre", "W", "BR(WBRW+W)(BRWBRW+)", "BRL"),
    ],
)
def test_the_five_activation_orders(order, stem, stage, head):
    body = built("resnet-14-optB", activation=order).body
    assert (spelt(body.stem), spelt(body.stage2), spelt(body.head)) == (stem, stage, head)


def test_what_the_first_shortcut_reads():
    assert spelt(built("wrn-10-1").body.stage1) == "(BRWBRW+)"
    assert spelt(built("wrn-10-2").body.stage1) == "BR(WBRW+W)"
    assert spelt(built("preact-8").body.stage1) == "BR(WBRW+)"
    assert spelt(built("preact18", k=0.1).body[:2]) == "WBR(WBRW+)(BRWBRW+)"
    assert spelt(built("plain-8").body.stage2) == "WBRWBR"
    assert spelt(built("se-resnet-8-optC").body.stage1) == "(WBRWBS+WB)R"


@pytest.mark.parametrize("order", ["relu_pre", "full_pre"])
def test_an_identity_shortcut_carries_its_input_unchanged(order):
    block = built("resnet-14", activation=order).body.stage1[-1]
    nn.init.zeros_(find(block, nn.Conv2d)[-1].weight)
    x = torch.randn(2, 16, 4, 4)
    assert torch.equal(block(x.clone()), x)


def test_option_a_appends_zeros():
    x = torch.randn(2, 16, 5, 5)
    shortcut = built("resnet-8").body.stage2[0].shortcut
    assert torch.equal(shortcut(x), torch.cat([x[:, :, ::2, ::2], torch.zeros(2, 16, 3, 3)], 1))


@pytest.mark.parametrize(("l", "additions"), [(1, 36), (2, 18), (3, 12), (4, 9)])
def test_additions_for_each_deepening_factor(l, additions):
    graph = fx.symbolic_trace(built("wrn-40-0.25", l=l)).graph
    assert sum(getattr(node.target, "__name__", "") == "add" for node in graph.nodes) == additions


@pytest.mark.parametrize(
    ("knobs", "formula"),
    [
        ({"shortcut": "exclusive_gate", "gate_bias": -2}, lambda x, f, g: (1 - g) * x + g * f),
        ({"shortcut": "shortcut_gate", "gate_bias": -2}, lambda x, f, g: (1 - g) * x + f),
        ({"shortcut": "scale", "branch_scale": 0.25}, lambda x, f, g: 0.5 * x + 0.25 * f),
        ({"shortcut": "dropout", "shortcut_dropout": 0.25}, lambda x, f, g: 0.75 * x + f),
    ],
)
def test_shortcut_variants(knobs, formula):
    block, x = built("resnet-8", **knobs).eval().body.stage1[0], torch.randn(2, 16, 4, 4)
    gate = (F.conv2d(x, block.gate.conv.weight) - 2).sigmoid() if block.gate else None
    torch.testing.assert_close(block(x), formula(x, block.branch[:5](x), gate))


def test_stochastic_depth_rises_linearly_and_keeps_the_mean():
    drops = find(built("wrn-16-0.25", stochastic_depth=0.6), modules.DropBranch)
    assert [drop.rate for drop in drops] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    ones = torch.ones(4000, 2, 1, 1)
    dropped = drops[-1](ones)
    assert torch.equal(dropped[:, 0], dropped[:, 1])
    assert (dropped == 0).float().mean() == pytest.approx(0.6, abs=0.03)
    assert dropped.mean() == pytest.approx(1, abs=0.06)
    assert torch.equal(drops[-1].eval()(ones), ones)


def test_initialisations():
    def deviation(init):
        torch.manual_seed(0)
        return find(named("wrn-10-2").build(DIMS, init).body.stage3, nn.Conv2d)[0].weight.std().item()

    assert deviation("he_fan_out") == pytest.approx((2 / (9 * 128)) ** 0.5, rel=0.02)
    assert deviation("he_fan_in") == pytest.approx((2 / (9 * 64)) ** 0.5, rel=0.02)
    assert deviation("pytorch") == pytest.approx((1 / (3 * 9 * 64)) ** 0.5, rel=0.02)
    assert not built("wrn-10-1").body.head[-1].bias.any()


def test_a_1202_layer_net_takes_a_step():
    model = built("resnet-1202", k=0.125)
    TASK.loss(model, torch.randn(2, *DIMS.shape), torch.tensor([0, 1]), 0, 0)[0].backward()
    assert model.body.stem[0].weight.grad.isfinite().all()


def test_saving_memory_changes_nothing_else():
    def step(save_memory):
        model, saved = built("densenet-bc-40-4", dropout="after", save_memory=save_memory), {}

        def keep(tensor):
            saved[tensor.data_ptr()] = tensor.numel()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            loss, _ = TASK.loss(model, torch.randn(8, *DIMS.shape), torch.arange(8) % 4)
        loss.backward()
        return sum(saved.values()), [[p.grad for p in model.parameters()], model.state_dict(), torch.rand(1)]

    (plain_memory, plain), (memory, saving) = step(False), step(True)
    torch.testing.assert_close(saving, plain)
    assert memory < plain_memory / 3


def test_nasnet_drops_paths_more_with_depth_and_time_and_weighs_its_auxiliary_head():
    model = built("nasnet-a-1@48", auxiliary_weight=0.4, drop_path=0.5)
    x, y = torch.randn(4, *DIMS.shape), torch.arange(4)
    assert not torch.equal(*(model(x, y, 0.5).scores for _ in range(2)))
    assert [cell.drop for cell in find(model, Cell)] == pytest.approx([0.05, 0.1, 0.15, 0.2, 0.25])

    loss, scores = TASK.loss(model.eval(), x, y, progress=1)[0], model(x, y, 1).scores
    early = model.body.auxiliary(model.body[:3](x))
    torch.testing.assert_close(scores, model(x))
    torch.testing.assert_close(loss, F.cross_entropy(scores, y) + 0.4 * F.cross_entropy(early, y))


def test_routing_shares_each_input_out_over_the_classes():
    def squashed(vector):
        return vector / vector.norm() * vector.norm() ** 2 / (1 + vector.norm() ** 2)

    torch.manual_seed(0)
    votes = torch.randn(2, 5, 3, 4)
    for example, routed in zip(votes, capsules.route(votes, 3), strict=True):
        logits = torch.zeros(5, 3)
        for _ in range(3):
            shares = torch.stack([row.exp() / row.exp().sum() for row in logits])
            outputs = torch.stack([squashed(shares[:, j] @ example[:, j]) for j in range(3)])
            logits = logits + torch.einsum("ijd,jd->ij", example, outputs)
        torch.testing.assert_close(routed, outputs)


def test_a_primary_capsule_is_channels_of_one_position():
    layer, x = capsules.PrimaryCapsules(2, 3, 4, 3), torch.randn(1, 2, 7, 7)
    torch.testing.assert_close(layer(x)[0, 1], capsules.squash(layer.conv(x)[0, 4:8, 0, 0]))


def test_capsnet_adds_the_margin_loss_and_the_true_classs_reconstruction():
    label = torch.tensor([0])
    assert margin_loss(torch.tensor([[0.6, 0.3, 0.05]]), label) == pytest.approx(0.09 + 0.02)

    model, x = built("capsnet", channels=4, primary_capsules=2), torch.rand(1, *DIMS.shape)
    x[0, 0, 0, :2] = torch.tensor([0.0, 1.0])
    normalised = (x - 0.4) / 0.3
    loss, lengths = TASK.loss(model, normalised, label)[0], model(normalised)
    drawn = model.body.decoder(F.pad(model.capsules(normalised)[:, 0], (0, 3 * 16)))
    margin = margin_loss(lengths, label)
    torch.testing.assert_close(loss, margin + 0.0005 * ((drawn - x.flatten(1)) ** 2).sum())


def test_a_capsnet_kernel_must_fit_the_image():
    with pytest.raises(InputError, match="don't fit 8x8 images; use 4 or less") as caught:
        named("capsnet", {"kernel": 9}).size(DIMS)
    assert caught.value.where == ("kernel",)


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 32, 32)])
def test_a_small_capsnet_starts_where_squash_has_a_gradient(shape):
    torch.manual_seed(0)
    model = named("capsnet", {"channels": 16, "primary_capsules": 4}).build(Dims(shape, 10))
    assert 0.1 < model(torch.randn(4, *shape)).mean() < 0.5


@pytest.mark.parametrize(
    "name", ["wrn-16-1", "resnet-20", "resnext-11-2x4d", "densenet-bc-16-8", "dpn-11-2x2d-4"]
)
@pytest.mark.parametrize("stride", [2, 4])
def test_a_strided_stem_gives_a_larger_photo_the_stages_of_a_small_image(name, stride):
    usual = named(name).stages(Dims((3, 32, 32), 10))
    strided = named(name, {"stem_stride": stride}).stages(Dims((3, 32 * stride, 32 * stride), 10))
    assert [(stage.shape, stage.macs) for stage in strided[1:]] == [
        (stage.shape, stage.macs) for stage in usual[1:]
    ]


def test_the_usual_stem_stride_is_the_same_net_and_an_imagenet_stem_can_lose_its_own():
    dims = Dims((3, 32, 32), 10)
    for name, usual in {"wrn-16-1": 1, "resnet18": 4, "dpn68": 4, "nasnet": 1, "capsnet": 1}.items():
        assert named(name, {"stem_stride": usual}).identity(dims) == named(name).identity(dims)
    assert named("resnet18", {"stem_stride": 1}).stages(dims)[1].shape == (64, 32, 32)
    with pytest.raises(InputError, match="stem_stride: 3 is not valid"):
        named("wrn", {"stem_stride": 3})
