import gzip
import io
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from hpca_mode.cli.data import summarize_dataset as describe
from hpca_mode.config.settings import DataSettings
from hpca_mode.data import allocation, decoding, sources
from hpca_mode.data import images as files
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.data.pixels import channels_first, on_scale, resize, unit_range
from hpca_mode.data.readers import named
from hpca_mode.data.scale import Scale
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.files import cache_folder
from tests.helpers.image_files import PIXELS, fill, load, read_image
from tests.helpers.paths import PROJECT
from tests.helpers.samples import dataset, save_image, save_npz, stripes


@given(
    st.sampled_from(["u1", "i8", "u2", "f2", "f4", "f8", ">f4"]), st.booleans(), st.booleans(), st.sampled_from([1, 3])
)
def test_the_same_pixels_in_any_form_are_the_same_tensor(dtype, unit, first, channels):
    pixels = PIXELS[..., :channels]
    values = (pixels / 255 if unit and "f" in dtype else pixels).astype(dtype)
    found = on_scale(channels_first(values.transpose(0, 3, 1, 2) if first else values, "x"), Scale(), "x")
    assert found.dtype == np.uint8 and np.array_equal(found, pixels.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    "labels",
    [
        lambda y: y[:, None],
        lambda y: y * 1.0,
        lambda y: np.eye(3)[y],
        lambda y: y.astype("u1"),
        lambda y: np.array(dataset().classes)[y],
    ],
)
def test_labels_in_any_form(labels, npz, tmp_path):
    other = save_npz(tmp_path / "other.npz", y_train=labels(stripes(60)[1]), y_test=labels(stripes(30)[1]))
    assert load(other).digest == load(npz).digest


def test_labels_need_not_start_at_zero_and_may_be_missing(tmp_path):
    path = save_npz(
        tmp_path / "a.npz",
        y_train=np.tile([3, 7, -1], 20),
        y_test=np.tile([7, 3], 15),
        classes=None,
        x_unlabeled=PIXELS[:5],
    )
    facts = describe(load(path))
    assert (facts["train"], facts["unlabelled"]) == ({"3": 20, "7": 20}, 25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": np.array([{}, {}, {}])}, "classes holds pickled objects"),
        ({"x_train": PIXELS * np.nan}, "x_train has NaN"),
        ({"y_train": np.arange(59) % 3}, r"y_train has shape \(59,\), for 60 images"),
        ({"y_test": None}, "has no y_test"),
        ({"x_train": PIXELS - 128.0}, "raw pixels"),
        ({"x_train": PIXELS / 200}, "may mean 0–1 or 0–255"),
        ({"x_train": PIXELS / 255, "x_test": PIXELS[:30] * 1.0}, "one scale"),
        ({"x_train": PIXELS[:, :3]}, "axes 1 and 3"),
        ({"x_train": PIXELS[:0]}, "x_train is empty"),
        ({"x_test": PIXELS[:30, :8]}, "the test images are"),
        ({"y_train": np.arange(60) % 4}, "label 3 is not among"),
        ({"y_train": np.arange(60) % 2}, "'diagonal' has no training images"),
        ({"y_train": np.arange(60) / 7}, "whole numbers"),
    ],
)
def test_a_bad_npz_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(HpcaError, match=f"bad.*{message}"):
        load(save_npz(tmp_path / "bad.npz", **changes))


@given(st.floats(0, 0.999))
def test_a_cut_off_npz(npz, share):
    path = npz.with_name("cut.npz")
    path.write_bytes(npz.read_bytes()[: int(share * npz.stat().st_size)])
    with pytest.raises(HpcaError, match=r"cut\.npz is cut off.*again"):
        load(path)


def test_only_a_whole_copy_earns_a_public_name(tmp_path, monkeypatch):
    path = save_npz(tmp_path / "cifar10.npz")
    data = load(path)
    assert (data.name, data.protocol) == ("cifar10-other", "cifar10")
    monkeypatch.setattr(sources, "_KNOWN_COPIES", {((3, 12, 12), 60, 30): ("mnist", sources.compute_signature(data))})
    assert (load(path).name, load(path).protocol) == ("mnist", "mnist")
    assert load(path).select(DataSettings(train_images=30)).name == "mnist-subset"
    order, (images, labels) = np.random.RandomState(0).permutation(60), stripes(60)
    assert load(save_npz(tmp_path / "a.npz", x_train=images[order], y_train=labels[order])).name == "mnist"
    assert load(save_npz(tmp_path / "b.npz", x_train=images[:, ::-1])).name == "b"
    assert load(save_npz(tmp_path / "c.npz", y_train=labels[order])).name == "c"
    assert load(save_npz(tmp_path / "=1+1.npz", x_train=PIXELS // 2)).name == "1-1"


def test_the_embedded_digits_are_split_by_class():
    data = named.embedded()
    assert (np.bincount(data.train.labels).tolist(), np.bincount(data.test.labels).tolist()) == ([400] * 10, [100] * 10)


@given(st.lists(st.integers(2, 20), min_size=2, max_size=5), st.floats(0.05, 0.95))
def test_a_held_out_split_loses_nothing_and_has_every_class(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    kept, held = Split(np.arange(len(labels)), labels).hold_out(share)
    assert sorted([*kept.images, *held.images]) == list(range(len(labels)))
    assert set(kept.labels) == set(held.labels) == set(labels)


def test_validation_comes_out_of_the_training_split():
    data = dataset()
    chosen = data.select(DataSettings(split="validation"))
    assert {image.tobytes() for image in (*chosen.train.images, *chosen.test.images)} == {
        image.tobytes() for image in data.train.images
    }
    assert (len(chosen.train), len(chosen.test)) == (54, 6)


def test_shrinking_averages_by_area():
    images = np.random.RandomState(0).rand(1, 1, 9, 9).astype(np.float32)
    assert resize(images, 3, 3)[0, 0] == pytest.approx(images.reshape(3, 3, 3, 3).mean((1, 3)), abs=1e-6)


def test_clutter_is_neither_class_nor_image(hpca, tmp_path):
    root = fill(
        tmp_path / "pets",
        "Train/a/1.JPG",
        "Train/a/more/2.jpeg",
        "Train/b/1.png",
        "Train/c/1.bmp",
        "val/b/1.png",
        "Test/a/1.png",
        "Test/c/1.png",
    )
    fill(
        root,
        "Train/unlabeled/1.png",
        "Train/a/._1.png",
        "Train/.ipynb_checkpoints/1.png",
        "__MACOSX/Train/1.png",
        "cover.png",
        "extras/1.png",
    )
    for name in (".DS_Store", "Train/a/Thumbs.db", "Train/notes.txt", "Train/b/broken.png"):
        (root / name).write_text("text")
    (root / "Train/c/cut.png").write_bytes((root / "cover.png").read_bytes()[:200])
    (root / "Train/a/loop").symlink_to(root)
    facts = hpca("data", root, "--json").json()
    assert (facts["train"], facts["validation"], facts["test"]) == (
        {"a": 2, "b": 1, "c": 1},
        {"b": 1},
        {"a": 1, "c": 1},
    )
    assert (facts["shape"], facts["unlabelled"], len(facts["left_out"])) == ([3, 12, 12], 1, 11)
    read = "a/1.JPG", "a/more/2.jpeg", "b/1.png", "c/1.bmp", "unlabeled/1.png"
    assert facts["mean"] == pytest.approx(np.mean([read_image(root / "Train" / name) for name in read]) / 255)
    assert "not a readable image" in facts["left_out"]["Train/c/cut.png"]
    assert load(root).test.labels.tolist() == [0, 2]


def test_a_test_class_that_training_lacks_is_named(tmp_path):
    with pytest.raises(HpcaError, match="test class 'd'"):
        load(fill(tmp_path / "x", "train/a/1.png", "train/b/1.png", "test/d/1.png"))


def test_without_splits_one_is_made_and_class_names_stay_text(hpca, tmp_path):
    names = ["=1+1", "[red]x", "no"]
    root = fill(tmp_path / "x", *(f"unpacked/{name}/{n}.png" for name in names for n in range(5)))
    assert hpca("data", root, "--json").json()["test"] == dict.fromkeys(names, 1)
    assert all(text in hpca("data", root).out for text in ("stratified", *names))


@pytest.mark.parametrize(
    "names", [[], ["1.png"], ["a/1.png", "a/2.png"], ["a/1.png", "b/1.png"], ["test/a/1.png", "b/1.png"]]
)
def test_a_folder_that_is_no_data_set(names, hpca, tmp_path):
    (tmp_path / "x").mkdir()
    assert hpca("data", fill(tmp_path / "x", *names)).refusal()


def test_mixed_modes_and_sizes_become_one(tmp_path):
    red = Image.new("RGB", (8, 8), "red")
    kinds = {"1.png": red.convert("P"), "2.tif": red.convert("CMYK").resize((5, 9)), "3.png": red.convert("RGBA")}
    kinds |= {"4.png": Image.new("LA", (20, 20), (0, 0)), "5.png": Image.new("1", (8, 8), 1)}
    for name, image in kinds.items():
        save_image(tmp_path / "x/train/a" / name, image)
    data = load(fill(tmp_path / "x", "train/b/1.png", "test/a/1.png"))
    assert data.train.shape == (3, 8, 8) and "resized to 8×8" in data.notes[0]
    assert data.train.images[:5, :, 0, 0].tolist() == [[255, 0, 0]] * 3 + [[255] * 3] * 2
    assert load(tmp_path / "x", 10).test.shape == (3, 10, 10)


def test_sixteen_bits(tmp_path):
    image = read_image(save_image(tmp_path / "a.png", np.array([[0, 257, 32896, 65535]], np.uint16)))
    assert unit_range(image).ravel() == pytest.approx([0, 0.003922, 0.501961, 1], abs=1e-6)
    save_image(tmp_path / "x/train/b/1.png", np.full((12, 12), 100, np.uint16))
    save_image(tmp_path / "x/train/a/1.png", PIXELS[0])
    data = load(fill(tmp_path / "x", "test/a/1.png"))
    assert data.train.images[:, 0, 0, 0] == pytest.approx([PIXELS[0, 0, 0, 0] / 255, 100 / 65535])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_photo_is_upright(suffix, tmp_path):
    pixels, exif = np.zeros((16, 32, 3), np.uint8), Image.Exif()
    pixels[:, :16], exif[0x0112] = 255, 6
    path = save_image(tmp_path / f"a.{suffix}", pixels, exif=exif)
    assert read_image(path).shape[1:] == files.inspect_image(files.EncodedImage("", str(path)))[0] == (3, 32, 16)
    assert read_image(path)[0, 0, [4, 28], 8].tolist() == pytest.approx([255, 0], abs=10)


def test_the_cache_is_used_until_a_file_changes(tmp_path, monkeypatch):
    root = fill(tmp_path / "x", "train/a/1.bmp", "train/b/1.bmp", "test/a/1.bmp")
    first = load(root).digest
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode_dataset_images", pytest.fail)
        assert load(root).digest == first
    before = (root / "train/a/1.bmp").stat()
    os.utime(save_image(root / "train/a/1.bmp", PIXELS[5]), ns=(before.st_atime_ns, before.st_mtime_ns))
    second = load(root).digest
    next((cache_folder() / "decoded").iterdir()).write_bytes(b"damaged")
    assert first != second == load(root).digest


def write_stl10(counts=(("train", 10), ("test", 10), ("unlabeled", 6))):
    folder = cache_folder() / "stl10_binary"
    folder.mkdir(parents=True)
    for name, count in counts:
        records = np.random.RandomState(count).randint(0, 200, (count, 27648), np.uint8)
        records[0, 1] = 255
        records.tofile(folder / f"{name}_X.bin")
        if name != "unlabeled":
            (np.arange(count) % 10 + 1).astype(np.uint8).tofile(folder / f"{name}_y.bin")
    return folder


def test_stl10_in_its_binary_layout():
    folder, data = write_stl10(), load("stl10")
    assert np.argwhere(data.train.images[0] == 255).tolist() == [[0, 1, 0]]
    assert (data.name, data.protocol, data.train.labels.tolist()) == ("stl10-subset", "stl10", [*range(10), *[-1] * 6])
    os.truncate(folder / "test_X.bin", 30000)
    with pytest.raises(HpcaError, match=r"test_X\.bin is cut off.*delete it"):
        load("stl10")


@pytest.mark.parametrize(
    ("name", "more"), [("softhebb-hpca", []), ("modular-hpca-common", []), ("lc", ["--set=local.units=64"])]
)
def test_stl10_brings_its_own_protocol(name, more, hpca, tmp_path):
    write_stl10()
    study, more = ("local", more) if more else (name.split("-")[0], ["--set=network.channels=[4,4,4,4]"])
    flags = [
        "--scale=paper",
        "--data=stl10",
        "--seeds=1",
        "--set=readout.epochs=1",
        "--set=hebbian.epochs=1",
        "--out=out",
    ]
    outcome = hpca("run", study, "--only", name, *flags, *more, "--backend=builtin")
    assert outcome.status == 0, outcome.err
    assert ("weight_change_4" in (tmp_path / "out/runs.csv").read_text()) == (study != "local")


def test_mnist_from_a_cache_filled_by_hand():
    raw = cache_folder() / "MNIST/raw"
    raw.mkdir(parents=True)
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, 2, 28, 28) + bytes(2 * 784))
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 2) + bytes([3, 4]))
    assert (load("mnist").name, load("mnist").test.labels.tolist()) == ("mnist-subset", [3, 4])
    for size in (900, 10, 0):
        os.truncate(raw / "train-images-idx3-ubyte", size)
        with pytest.raises(HpcaError, match=r"train-images-idx3-ubyte is cut off.*delete it"):
            load("mnist")


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "cifar10", "cifar10-5k", "cifar100", "svhn", "stl10"])
def test_a_failed_download_says_where_to_put_the_files(name, monkeypatch):
    def cut_off(url, filename, *_):
        with io.FileIO(filename, "w") as file:
            file.write(gzip.compress(b"part")[:9])

    monkeypatch.setattr("torchvision.datasets.utils._get_redirect_url", lambda url, **_: url)
    monkeypatch.setattr("torchvision.datasets.utils._urlretrieve", cut_off)
    with pytest.raises(
        HpcaError, match=rf"{name.removesuffix('-5k')} is missing or cut off.*put .*\.(gz|mat).* in {cache_folder()}"
    ):
        load(name)


def test_class_names_in_any_spelling(tiny_run, tmp_path):
    latin = os.fsdecode(b"b\xe4r")
    root = fill(tmp_path / "x", "train/caf\u00e9/1.png", f"train/{latin}/1.png", "test/cafe\u0301/1.png")
    assert load(root).classes == ("b\\xe4r", "café")
    assert tiny_run("softhebb", "--only=softhebb", "--data", root).status == 0


def test_stl10_without_its_unlabelled_images_serves_what_needs_none(hpca, monkeypatch):
    monkeypatch.setattr(named, "_STL_COUNTS", {"train": 10, "unlabeled": 6, "test": 10})
    (write_stl10() / "unlabeled_X.bin").unlink()
    assert load("stl10").name == "stl10"
    flags = "--data=stl10", "--seeds=1", "--backend=builtin", "--set=readout.epochs=1"
    assert hpca("run", "local", "--only=lc", "--set=local.units=32", *flags).status == 0
    assert "no unlabelled images" in hpca("run", "softhebb", "--only=softhebb", *flags).refusal()


def test_stl10_cut_at_the_end_of_a_record_is_refused(monkeypatch):
    monkeypatch.setattr(named, "_STL_COUNTS", {"train": 10, "unlabeled": 6, "test": 10})
    folder = write_stl10()
    assert load("stl10").name == "stl10"
    os.truncate(folder / "unlabeled_X.bin", 5 * 27648)
    with pytest.raises(HpcaError, match=r"unlabeled_X\.bin is cut off"):
        load("stl10")


@pytest.mark.parametrize(("name", "kind"), [("cifar10", "CIFAR10"), ("cifar100", "CIFAR100"), ("svhn", "SVHN")])
def test_a_whole_cache_is_read_without_a_lock_or_a_write(name, kind, monkeypatch):
    """The files are laid out as their makers ship them. Only the checksums, which they cannot have, are waived."""
    getter, (images, labels) = getattr(torchvision.datasets, kind), stripes(12, side=32)
    cache_folder().mkdir()
    if name == "svhn":
        for split in ("train", "test"):
            savemat(
                cache_folder() / f"{split}_32x32.mat",
                {"X": images.transpose(1, 2, 3, 0), "y": (labels[:, None] - 1) % 10 + 1},
            )
    else:
        (cache_folder() / getter.base_folder).mkdir()
        batch = {
            "data": images.transpose(0, 3, 1, 2).reshape(12, -1),
            "fine_labels": labels.tolist(),
            getter.meta["key"]: list("abc"),
        }
        for file in (*(file for file, _ in getter.train_list + getter.test_list), getter.meta["filename"]):
            (cache_folder() / getter.base_folder / file).write_bytes(pickle.dumps(batch))
    monkeypatch.setattr(f"{getter.__module__}.check_integrity", lambda *_: True)
    monkeypatch.setattr(named, "FileLock", pytest.fail)
    data = load(name)
    assert (
        np.array_equal(data.test.images, images.transpose(0, 3, 1, 2)) and data.test.labels.tolist() == labels.tolist()
    )


def test_cifar10_5k_is_the_same_sample_of_any_copy():
    def copy(seed):
        orders = (np.random.RandomState(seed).permutation(count).astype("<u2") for count in (50_000, 10_000))
        return Dataset(
            "x", (), *(Split(one.view(np.uint8).reshape(-1, 1, 1, 2), one.astype(int) % 10) for one in orders)
        )

    first, second = named.sample_cifar10_5k(copy(0)), named.sample_cifar10_5k(copy(1))
    assert first.digest == second.digest and (len(first.train), len(first.test)) == (5000, 2000)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_mapped_images_give_the_same_digest_and_run_as_those_in_memory(dtype, tiny_run, monkeypatch):
    path = save_npz("a.npz", x_train=(PIXELS * 0.999).astype(dtype), x_unlabelled=PIXELS[:5])
    flags, digest = ("softhebb", "--only=softhebb-common", "--data", path, "--image-size=10"), load(path).digest
    tiny_run(*flags, "--out=memory")
    monkeypatch.setattr(allocation, "MAX_IN_MEMORY_BYTES", 100)
    assert isinstance(load(path).train.stored, np.memmap) and load(path).digest == digest
    tiny_run(*flags)
    first, second = (RunFolder(Path(out)).record("softhebb-common", 0) for out in ("memory", "out"))
    assert first.curves == second.curves


def test_a_digest_is_what_it_was_in_format_2(npz):
    assert load(npz).digest == RunFolder(PROJECT / "tests/stored" / "own-rule/run").manifest().data.digest
