"""The real builders of tensorflow-datasets, on small archives and with no network."""

import io
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from tensorflow_datasets.core import constants
from tensorflow_datasets.core.download import download_manager, downloader

from fedimp_tff import data
from fedimp_tff.errors import InputError
from tests.data import samples


@pytest.fixture
def place_by_hand(tmp_path, monkeypatch):
    """Fails to download a dataset, and puts files where the message says."""

    def offline(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(constants, "DATA_DIR", str(tmp_path))
    monkeypatch.setattr(downloader, "_open_url", offline)
    # These archives are not the official ones.
    manager = download_manager.DownloadManager
    monkeypatch.setattr(
        manager, "_register_or_validate_checksums", lambda *a, **k: None
    )

    def place(dataset, content_for):
        with pytest.raises(InputError, match="by hand") as failure:
            data.load(dataset)
        folder = Path(re.search(r"put these in (\S+)", str(failure.value))[1])
        assert folder.is_relative_to(tmp_path), (
            "made-up data must stay out of the cache"
        )
        folder.mkdir(parents=True, exist_ok=True)
        for name in re.findall(r"http\S+ as (\S+)", str(failure.value)):
            (folder / name).write_bytes(content_for(name))
        return data.load(dataset)

    return place


def assert_holds(examples, images, labels):
    pairs = {(x.tobytes(), y) for x, y in zip(examples.x, examples.y)}
    assert pairs == {(x.tobytes(), y) for x, y in zip(images, labels)}


def test_emnist_is_the_balanced_split_and_upright(place_by_hand, monkeypatch):
    from tensorflow_datasets.image_classification import mnist

    images, labels = samples.flags(6)
    for config in mnist.EMNIST.BUILDER_CONFIGS:
        monkeypatch.setattr(config, "train_examples", 6)
        monkeypatch.setattr(config, "test_examples", 6)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in samples.emnist_files(images, labels).items():
            archive.writestr(f"gzip/{name}", file)
    dataset = place_by_hand("emnist", lambda name: content.getvalue())
    assert dataset.num_classes == 47
    assert_holds(dataset.train, images, labels)


def test_mnist(place_by_hand, monkeypatch):
    from tensorflow_datasets.image_classification import mnist

    images, labels = samples.flags(6)
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 6)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 6)
    dataset = place_by_hand(
        "mnist", lambda name: samples.idx(images if "images" in name else labels)
    )
    assert_holds(dataset.test, images, labels)


def test_cifar10(place_by_hand):
    images = np.random.default_rng(0).integers(
        256, size=(10, 32, 32, 3), dtype=np.uint8
    )
    records = b"".join(
        bytes([y]) + x.transpose(2, 0, 1).tobytes() for y, x in enumerate(images)
    )
    files = {f"data_batch_{n}.bin": records for n in range(1, 6)}
    files |= {
        "test_batch.bin": records,
        "batches.meta.txt": "\n".join("abcdefghij").encode(),
    }
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, file in files.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(file)
            archive.addfile(member, io.BytesIO(file))
    dataset = place_by_hand("cifar10", lambda name: content.getvalue())
    assert (len(dataset.train.y), dataset.class_names[1]) == (50, "b")
    assert_holds(dataset.train, images, range(10))
