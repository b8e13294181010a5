"""torchvision's classifiers, untrained, as reference points on a front."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field

from archlab.config.schema import Int
from archlab.errors import InputError, suggest
from archlab.nets.knobs import ANY_CASE
from archlab.nets.network import IMAGENET, Dims, Init
from archlab.nets.traced import Traced

if TYPE_CHECKING:
    from archlab.nets.classifier import Classifier


def models() -> list[str]:
    import torchvision

    return torchvision.models.list_models(torchvision.models)


def _known(model: str) -> str:
    if model not in models():
        raise InputError(f"torchvision has no classifier {model!r}; {suggest(model, models())}")
    return model


class Torchvision(Traced):
    """Any classifier of torchvision, by name."""

    family = "torchvision"

    model: Annotated[str, ANY_CASE, AfterValidator(_known)] = "resnet18"
    """The name that torchvision gives it, such as vgg16_bn, alexnet or googlenet."""
    resize: Annotated[Int, Field(ge=1, le=4096)] | None = None
    """Resize images to this side inside the model, for nets that can't read small ones."""

    def build(self, dims: Dims, init: Init = "he_fan_out") -> "Classifier":
        from torchvision.models import get_model

        from archlab.nets.foreign import ForRGB

        has_side_heads = self.model in ("googlenet", "inception_v3")
        options = {"aux_logits": False, "init_weights": True} if has_side_heads else {}
        return ForRGB(get_model(self.model, num_classes=dims.classes, **options), dims, self.resize)

    def explain_failure(self, error: BaseException, dims: Dims) -> InputError:
        height, width = (self.resize, self.resize) if self.resize else dims.shape[1:]
        fix = f"set resize to {self.published_dims().shape[1]}"
        return InputError(f"{self.model} can't read {height}x{width} images; {fix} ({error})", "resize")

    def published_dims(self) -> Dims:
        return Dims((3, 299, 299), 1000) if self.model == "inception_v3" else IMAGENET

    def _title(self) -> tuple[str, Collection[str]]:
        return f"torchvision-{self.model}", {"model"}

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        model = name.removeprefix("torchvision-")
        return {"model": model} if model != name or model in models() else None
