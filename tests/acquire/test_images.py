import cv2
import numpy as np
import pytest

from linescan.acquire.images import find_images, read_image
from linescan.core.errors import InputError
from linescan.pipeline.tiles.preprocess import to_bytes
from tests.toy import read_source

GREY = np.random.default_rng(0).integers(0, 256, (96, 80), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (96, 80, 3), np.uint8)


def save(path, pixels):
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())
    return path


def levels(path, bits=None):
    [frame] = read_image(path, bits)
    return to_bytes(frame.pixels, frame.bits)


@pytest.mark.parametrize("suffix", [".png", ".BMP", ".tif", ".pnm"])
def test_lossless_formats_give_the_same_picture(tmp_path, suffix):
    path = tmp_path / f"Stahl für Prüfung 1{suffix}"
    assert np.array_equal(levels(save(path, GREY))[:, :, 0], GREY)
    assert np.array_equal(levels(save(path, COLOUR)), COLOUR[:, :, ::-1])
    assert levels(save(path, cv2.merge([GREY] * 3))).shape == (96, 80, 1)


def test_alpha_is_dropped(tmp_path):
    path = save(tmp_path / "a.png", np.dstack([COLOUR, GREY]))
    assert np.array_equal(levels(path), COLOUR[:, :, ::-1])


@pytest.mark.parametrize(("factor", "bits"), [(257, None), (256, None), (16, 12), (4, 10)])
def test_deep_pictures_give_the_same_levels(tmp_path, factor, bits):
    path = save(tmp_path / "a.tif", GREY.astype(np.uint16) * factor)
    assert np.array_equal(levels(path, bits)[:, :, 0], GREY)


def test_twelve_bits_in_sixteen_are_warned_of(tmp_path, caplog):
    path = save(tmp_path / "a.png", GREY.astype(np.uint16) * 16)
    list(read_source(path, 12))
    assert not caplog.text
    list(read_source(path))
    assert "pass --bits 12" in caplog.text


def test_pages_follow_one_another(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [GREY, GREY[:10], GREY[:, :40]])
    assert [frame.line for frame in read_image(tmp_path / "a.tif")] == [0, 96, 106]


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".jpg", ".pgm"])
@pytest.mark.parametrize("share", [0, 0.05, 0.6, 0.95])
def test_a_file_cut_short_is_refused(tmp_path, suffix, share):
    path = save(tmp_path / f"a{suffix}", GREY)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_image(path)


def test_a_folder_gives_its_images_and_nothing_else(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    for name in ("b.PNG", "sub/a.jpg", "._b.PNG", "notes.txt"):
        (tmp_path / name).touch()
    assert find_images([tmp_path]) == [tmp_path / "b.PNG", tmp_path / "sub" / "a.jpg"]


def test_every_awkward_sample_is_read(data):
    paths = find_images([data / "formats"])
    assert len(paths) == 30
    for path in paths:
        assert all(np.ptp(frame.pixels) > 0 for frame in read_image(path)), path
