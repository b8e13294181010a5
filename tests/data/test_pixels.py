import errno
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from archlab.data import audit, load_image

RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(
    ("dtype", "white", "suffix"),
    [("u2", 4095, "png"), ("u2", 255, "png"), ("i4", 255, "tif"), ("u2", 65535, "tif"), ("f4", 1023, "tif")],
)
def test_files_and_arrays_share_one_scale_from_the_sets_range(tmp_path, load, dtype, white, suffix):
    wanted = np.stack([RAMP, RAMP // 16, RAMP.T, RAMP.T // 4])  # a dark image stays dark
    values = np.rint(wanted * white / 255).astype(dtype)
    for n, image in enumerate(values):
        (tmp_path / str(n // 2)).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"{n // 2}/{n}.{suffix}")
    np.savez(tmp_path / "a.npz", x=values, y=[0, 0, 1, 1])
    for data in (load(tmp_path, val_size=0), load(tmp_path / "a.npz", val_size=0)):
        assert (data.white, data.images[..., 0].tolist()) == (white, wanted.tolist())
    if dtype == "u2":
        assert load(tmp_path, val_size=0, edition=1).images.max() == round(255 * white / 65535)


def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    wanted = np.stack([RAMP, RAMP.T, 255 - RAMP], 2)
    rows = b"".join(b"\0" + row.tobytes() for row in np.rint(wanted * 4095 / 255).astype(">u2"))
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(rows),
        b"IEND": b"",
    }
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks, chunks.values())))
    assert np.array_equal(load_image(tmp_path / "a.png", (3, 16, 16)), wanted)


def test_values_on_no_scale_stop_the_set(draw, refusal):
    root = draw("a/0.png", "b/0.png")
    Image.new("I", (8, 8), -1000).save(root / "a/1.tif")
    assert "1.tif spans -1000 to -1000" in refusal(root)


@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16"])
@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_an_uncompressed_tiff_is_turned_and_not_scrambled(tmp_path, mode, orientation):
    image = Image.fromarray(RAMP[:8].astype(np.uint8)).convert(mode)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / "a.tif", exif=image.getexif())
    upright = np.array(ImageOps.exif_transpose(image).convert("L"))
    assert np.array_equal(load_image(tmp_path / "a.tif", (1, *upright.shape))[..., 0], upright)


def test_a_200_megapixel_photo_is_read(tmp_path):
    Image.new("L", (16320, 12240), 99).save(tmp_path / "a.jpg")
    assert set(load_image(tmp_path / "a.jpg", (1, 8, 8)).flat) == {99}


@pytest.mark.parametrize(("faults", "images"), [(1, 20), (2, 19)])
def test_a_passing_fault_of_the_disk_is_not_remembered(pets, load, monkeypatch, faults, images):
    left, usual = [OSError(errno.EIO, "Input/output error")] * faults, Path.read_bytes

    def read_bytes(path):
        if path == pets / "cat/3.png" and left:
            raise left.pop()
        return usual(path)

    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    assert [len(load(pets).images) for _ in range(2)] == [images, 20]


def test_losing_many_files_stops_a_study_but_not_the_audit(pets, refusal):
    for n in range(4):
        (pets / f"cat/{n}.png").write_text("<html>")
    assert "4 of 20 images can't be read" in refusal(pets)
    assert len(audit(pets)["skipped"]) == 4
