import numpy as np
import pytest
from PIL import Image, ImageOps

from archlab.data import load_image
from archlab.data.images import inspect
from archlab.errors import InputError


def palette(transparent):
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    if transparent:
        image.info["transparency"] = 1
    return image


@pytest.mark.parametrize(
    ("image", "suffix", "colour"),
    [
        (Image.new("L", (4, 4), 77), "png", [77] * 3),
        (Image.new("1", (4, 4), 1), "png", [255] * 3),
        (Image.new("I;16", (4, 4), 100 * 257), "png", [100] * 3),
        (Image.new("I;16", (4, 4), 100 * 257), "pgm", [100] * 3),
        (Image.frombytes("I;16B", (4, 4), b"\x64\x00" * 16), "tif", [100] * 3),
        (Image.new("F", (4, 4), 0.2), "tif", [51] * 3),
        (palette(transparent=False), "png", [10, 20, 30]),
        (palette(transparent=True), "png", [255] * 3),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 51)), "png", [255, 204, 204]),
        (Image.new("LA", (4, 4), (0, 0)), "png", [255] * 3),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "jpg", [255, 0, 0]),
    ],
)
def test_every_mode_comes_out_on_one_scale(tmp_path, image, suffix, colour):
    image.save(tmp_path / f"a.{suffix}")
    pixels = load_image(tmp_path / f"a.{suffix}", (3, 4, 4))
    assert pixels.dtype == np.uint8
    assert pixels.reshape(-1, 3).tolist() == [colour] * 16


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    file = str(tmp_path / f"a.{suffix}")
    Image.fromarray(np.rot90(upright)).save(file, exif=exif)
    assert inspect(file)[0] == (3, 32, 16)
    assert np.array_equal(load_image(file, (3, 32, 16)) > 127, upright > 127)


def test_a_wide_image_is_cropped_and_not_squeezed(tmp_path):
    pixels = np.zeros((200, 600), np.uint8)
    pixels[:, 150:450] = 200
    Image.fromarray(pixels).save(tmp_path / "a.jpg")
    assert np.abs(load_image(tmp_path / "a.jpg", (1, 10, 10)) - 200.0).max() <= 2


def test_an_unknown_scale_is_refused_and_not_clipped(tmp_path):
    Image.new("F", (4, 4), 900.0).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif: values span 900 to 900"):
        load_image(tmp_path / "a.tif", (1, 4, 4), white=255)


def test_a_giant_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 50000 50000 255 ")
    with pytest.raises(InputError, match="exceeds limit"):
        load_image(tmp_path / "a.pgm", (1, 4, 4))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(201, 149), (101, 77), (257, 515)])
def test_a_jpeg_decoded_at_a_reduced_scale_is_not_shifted(tmp_path, size, orientation):
    waves = np.add.outer(np.sin(np.linspace(0, 15, size[1])), np.sin(np.linspace(0, 20, size[0])))
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray((128 + 60 * waves).astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    whole = ImageOps.fit(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")), (16, 12), Image.BICUBIC)
    assert np.abs(load_image(tmp_path / "a.jpg", (1, 12, 16))[..., 0] - np.array(whole, int)).max() <= 5
