import io
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image

from fedimp_tff import data
from fedimp_tff.errors import InputError
from tests.data import samples


def test_nists_idx_files_come_out_upright(tmp_path):
    images, labels = samples.flags(6)
    for name, content in samples.emnist_files(images, labels).items():
        (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(data.load(tmp_path).train.x[..., 0], images)


def test_plain_idx_files_with_no_test_set(tmp_path):
    images, labels = samples.flags(30)
    (tmp_path / "train-images.idx3-ubyte").write_bytes(samples.idx(images, False))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(samples.idx(labels, False))
    assert np.bincount(data.load(tmp_path).test.y).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("count", "cause"), [(4_000_000_000, "GB"), (7, "header claims")]
)
def test_an_idx_header_that_lies(tmp_path, count, cause):
    header = struct.pack(">4I", 0x803, count, 28, 28)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(header + bytes(100))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(
        samples.idx(np.uint8([1]), False)
    )
    with pytest.raises(InputError, match=cause):
        data.load(tmp_path)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([1, 2, 7], ("1", "2", "7")),
        (["b", "a", "NA"], ("NA", "a", "b")),
        (np.eye(3), ("0", "1", "2")),
    ],
)
def test_npz_labels(tmp_path, labels, names):
    np.savez(tmp_path / "a.npz", X=np.ones((12, 2)), y=np.concatenate([labels] * 4))
    assert data.load(tmp_path / "a.npz").class_names == names


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.ones((4, 2)), "y": np.array([0, 1, {}, 1], object)}, "allow_pickle"),
        ({"x": np.ones((4, 2)), "y": np.arange(3)}, "one row for each"),
        ({"x": np.full((4, 2), np.nan), "y": np.arange(4) % 2}, "example 1 has a NaN"),
        ({"x": np.ones((4, 2)), "y": np.zeros(4)}, "from 2 to"),
        ({"images": np.ones((4, 2))}, "no array x"),
    ],
)
def test_a_bad_npz(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        data.load(tmp_path / "a.npz")


def test_an_npz_that_claims_terabytes(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (10**7, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match=r"10,000\.0 GB"):
        data.load(tmp_path / "a.npz")


def test_an_image_folder_with_mixed_files(tmp_path):
    upright = Image.fromarray(np.uint8(np.arange(64)[:, None] < np.full(48, 32)) * 255)
    turned = Image.Exif()
    turned[0x0112] = 6
    for folder in ("train/cat", "train/dog", "test/cat"):
        (path := tmp_path / folder).mkdir(parents=True)
        upright.convert("RGBA").save(path / "a.PNG")
        upright.resize((90, 70)).convert("P").save(path / "b.gif")
        upright.rotate(90, expand=True).save(path / "c.jpg", exif=turned)
        Image.fromarray(np.uint16(upright) * 257).save(path / "d.png")
        (path / "Thumbs.db").write_text("stray")
    dataset = data.load(tmp_path)
    assert (dataset.class_names, dataset.train.x.shape) == (
        ("cat", "dog"),
        (8, 64, 64, 3),
    )
    assert dataset.train.x[:, :28].min() > 240 and dataset.train.x[:, 36:].max() < 15

    (tmp_path / "train/cat/e.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"e\.png can't be read"):
        data.load(tmp_path)


def test_a_folder_for_each_client(tmp_path):
    for folder in ("north/cat", "north/dog", "south/dog"):
        (tmp_path / folder).mkdir(parents=True)
        for number in range(5):
            Image.new("L", (4, 4)).save(tmp_path / folder / f"{number}.png")
    with pytest.raises(InputError, match="--client_folders"):
        data.load(tmp_path)
    dataset = data.load(tmp_path, data.Options(client_folders=True))
    assert dataset.site_names == ("north", "south")
    assert set(dataset.train.y[dataset.train.site == 1]) == {1}
