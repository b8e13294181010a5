"""A classifier's stages as the backbone of a torchvision detector."""

from torchvision.models.detection.backbone_utils import BackboneWithFPN

from archlab.errors import InputError
from archlab.nets.classifier import Classifier
from archlab.nets.layered import Layered
from archlab.nets.network import Network


def fpn_backbone(network: Network, model: Classifier | None = None, channels: int = 256) -> BackboneWithFPN:
    """A feature pyramid over the stages of `model`, a module of this network; a new one by default.

    The result's `body` gives the bare stage features, under the keys "0", "1" and so on.
    """
    if not isinstance(network, Layered):
        raise InputError(f"{network.family} has no stages to hand out; use a residual or dense family")
    dims = network.published_dims()
    stages = [stage for stage in network.stages(dims) if stage.name.startswith("stage")]
    keys = {stage.name: str(i) for i, stage in enumerate(stages)}
    body = (network.build(dims) if model is None else model).body
    return BackboneWithFPN(body, keys, [stage.shape[0] for stage in stages], channels)
