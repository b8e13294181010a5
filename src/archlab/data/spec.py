"""The `data` section of a study."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from archlab.config.schema import Count, Int, Spec
from archlab.data.geometry import MAX_SIDE, parse_size
from archlab.errors import InputError

KNOWN = ("cifar10", "cifar100", "svhn", "mnist", "fashion-mnist", "digits")
EDITION: Literal[2] = 2
FOLDER = "folder"  # as a `label`
_FLIPPED = ("cifar10", "cifar100", "fashion-mnist")


def _path_text(value: object) -> object:
    return str(Path(value).expanduser().absolute()) if isinstance(value, os.PathLike) else value


def _source(value: object) -> object:
    if not isinstance(value, str):
        return _path_text(value)
    spellings = {name.replace("-", ""): name for name in KNOWN}
    return spellings.get(re.sub(r"[-_ ]", "", value.lower()), value)


def _amount(value: object) -> int | float:
    """A count as an int, a fraction as a float. So 1 is one image, and 1.0 is all of them."""
    text = str(value).strip()
    with suppress(ValueError):
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if number == 0:
            return 0
        if 0 < number <= 1 and text != "1":
            return number
    with suppress(ValueError):
        return TypeAdapter(Count).validate_python(value)
    raise InputError(f"{value!r:.80} is not an amount; use a count (5000, 5k) or a fraction (0.1, 10%)")


def _image_size(value: object) -> int | str:
    height, width = parse_size(value)
    return height if height == width else f"{height}x{width}"


def _places(value: object) -> object:
    return [_path_text(place) for place in (value if isinstance(value, list | tuple) else [value])]


Places = Annotated[
    list[str], Field(min_length=1), BeforeValidator(_places, json_schema_input_type=str | list[str])
]
Column = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Amount = Annotated[int | float, BeforeValidator(_amount, json_schema_input_type=float | str)]


class DataSpec(Spec):
    """Which images a study uses, how they are split, and at what size the network sees them."""

    source: Annotated[str, Field(min_length=1), BeforeValidator(_source)]
    """A known name such as cifar10, or the path of a folder, a zip file, a table or list, or an .npz file."""
    root: Annotated[str | None, BeforeValidator(_path_text)] = None
    """Where a known data set's files are. They are only read, and nothing is downloaded."""
    splits: dict[Literal["train", "val", "test"], Places] | None = None
    """The folder, table or list of each split, or several, from the source. Default: by their names."""
    label: Column | None = None
    """A table's column of labels, by heading or by number from 1; or `folder`, for the class folders."""
    path: Column | None = None
    """A table's column of image paths or ids."""
    images: Annotated[str | None, BeforeValidator(_path_text)] = None
    """The folder, from the source, where a table's paths start. Default: wherever they are found."""
    group: Column | None = None
    """A table's column, or a regular expression on the file's name. A group stays in one split."""
    train_size: Amount | None = None
    """Training images kept after validation is set aside: a count or a fraction. Default: all."""
    val_size: Amount | None = None
    """Validation images: a count, a fraction, or 0 for none. Default: the source's own, else 10%."""
    test_size: Amount | None = None
    """Test images: so many of the source's own, or else set aside from training. Default: the source's own."""
    image_size: Annotated[int | str, BeforeValidator(_image_size)] | None = None
    """The network's input: a side, or HEIGHTxWIDTH. Default: the images' own size if they are small."""
    cache_size: Annotated[Int, Field(gt=0, le=MAX_SIDE)] | None = None
    """The short side at which images are cached, for the trainer to crop from. Default: image_size."""
    flip: bool | None = None
    """Whether training mirrors images. Default: only for cifar10, cifar100 and fashion-mnist."""
    extra: bool = False
    """Whether SVHN's extra split joins the training data."""
    seed: Annotated[Int, Field(ge=0)] = 0
    """The seed of the split."""
    edition: Literal[1, 2] = EDITION
    """Of the rules for reading and splitting. A stored study keeps its own, and 1 is only for repeating one."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.train_size == 0:
            raise InputError("0 leaves nothing to train on; leave it out to use every image", "train_size")
        if self.extra and self.source != "svhn":
            raise InputError(f"only svhn has an extra split, and the source is {self.source}", "extra")
        described = [key for key in ("splits", "label", "path", "images", "group") if getattr(self, key)]
        if described and (self.source in KNOWN or self.source.lower().endswith(".npz") or self.edition == 1):
            raise InputError(
                "this describes folders and tables, and has no effect on this source", described[0]
            )
        if self.splits is not None and "train" not in self.splits:
            raise InputError("name the training images too, as in {train: ., test: test.txt}", "splits")
        if self.root is not None and self.source not in KNOWN:
            raise InputError(
                f"root locates a known data set ({', '.join(KNOWN)}), and {self.source!r} is not one; "
                "for your own data, put the whole path in source",
                "root",
            )
        return self

    @property
    def flips(self) -> bool:
        return self.source in _FLIPPED if self.flip is None else self.flip

    def anchored(self, base: Path) -> Self:
        """This spec with its paths made absolute, relative ones against `base`."""
        key, path = ("root", self.root) if self.source in KNOWN else ("source", self.source)
        if path is None:
            return self
        return self.model_copy(update={key: str((base / Path(path).expanduser()).resolve())})
