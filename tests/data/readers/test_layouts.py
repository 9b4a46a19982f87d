"""Data as it ships: folder layouts, tables, archives, Parquet, and pixels of any depth."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, features

from hpca_mode.data.pixels import unit_range
from tests.helpers.image_files import PIXELS, fill, load, read_image
from tests.helpers.layouts import BOTH, pets, save_shard
from tests.helpers.samples import save_image, save_npz, stripes, written


@pytest.mark.parametrize(
    "folders",
    [
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}", "seg_pred/seg_pred"),
        ("training_set/{}", "test_set/{}"),
        ("train/train/{}", "test/test/{}"),
        ("archive/data/TrainSet/{}", "archive/data/TestSet/{}"),
        ("train2017/{}", "val2017/{}"),
        ("train/{}", "eval/{}"),
        ("train/{}/images", "train/{}/masks", "test/{}/images", "test/{}/masks"),
        ("train/images/{}", "test/images/{}"),
        ("train/{}", "train_extra/{}", "test/{}"),
    ],
)
def test_the_real_splits_and_classes(folders, hpca):
    facts = hpca("data", pets(*folders), "--json").json()
    assert (facts["train"], facts["test"]) == (BOTH, BOTH)


@pytest.mark.parametrize("names", [("bus", "car", "train"), ("mask", "no_mask"), ("test_tube", "toy_train", "cup")])
@pytest.mark.parametrize("below", ["", "/images"])
def test_classes_that_are_named_like_splits_or_masks(names, below):
    if below and "cup" in names:
        names = names[1:]
    assert load(fill(Path("x"), *(f"{name}{below}/{n}.png" for name in names for n in range(3)))).classes == tuple(
        sorted(names)
    )


def test_run_shows_the_classes_and_says_what_it_leaves_out(tiny_run):
    root = pets("train/{}/images", "train/{}/masks", "val", "holdout/{}")
    err = tiny_run("softhebb", "--only=softhebb", "--data", root).err
    assert all(
        words in err
        for words in ("2 classes: cat, dog", "masks", "4 images of val have no classes", "--split holdout=test")
    )


def test_an_ambiguous_layout_names_the_flag_that_settles_it(hpca):
    root = pets("train/{}", "test_a/{}", "test_b/{}", "more")
    assert "--split test_a=test" in hpca("data", root).refusal()
    facts = hpca(
        "data", root, "--split=test_a=test", "--split=test_b=validation", "--split=more=unlabelled", "--json"
    ).json()
    assert (facts["test"], facts["validation"], facts["unlabelled"]) == (BOTH, BOTH, 4)
    assert "did you mean 'test_a'" in hpca("data", root, "--split=tset_a=test").refusal()


def test_a_class_called_train_with_folders_of_its_own(hpca):
    root = pets("bus", "train/{}")
    assert "--split train=class" in hpca("data", root).out
    assert hpca("data", root, "--split=train=class", "--json").json()["classes"] == ["bus", "train"]


def test_tiny_imagenet(hpca):
    root = fill(
        Path("t"), *(f"train/n0{n}/images/n0{n}_{k}.JPEG" for n in (1, 2) for k in range(2)), "test/images/test_0.JPEG"
    )
    fill(root, *(f"val/images/val_{n}.JPEG" for n in range(3)))
    written("t/val/val_annotations.txt", "".join(f"val_{n}.JPEG\tn0{1 + n % 2}\t0\t0\t9\t9\n" for n in range(3)))
    facts = hpca("data", root, "--json").json()
    assert (facts["train"], facts["test"]) == ({"n01": 2, "n02": 2}, {"n01": 2, "n02": 1})


@pytest.mark.parametrize("pattern", [("{}_images", "{}_labels", "val"), ("X_{}", "y_{}", "valid")])
def test_medmnist_and_other_key_names(pattern, hpca):
    images, labels = stripes(6)
    names = "train", "test", pattern[2]
    arrays = {pattern[0].format(name): images for name in names} | {
        pattern[1].format(name): labels[:, None] for name in names
    }
    np.savez("m.npz", **arrays, notes=np.array([{}]))
    facts = hpca("data", "m.npz", "--json").json()
    assert facts["train"] == facts["validation"] == facts["test"] == dict.fromkeys("012", 2) and list(
        facts["left_out"]
    ) == ["notes"]


ROWS = [(f"{name}{n}", name, "train" if n else "test") for name in BOTH for n in range(2)]


@pytest.mark.parametrize("source", ["x", "x/labels.csv"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,label,split\n", "{}.png,{},{}\n"),
        ("\ufeffid;breed;set\r\n", "{};{};{}\r\n"),
        ("age,path,Class,Usage\n", "3,images\\{}.png, {} ,{}ing\n"),
    ],
)
def test_a_table_of_names_and_labels(header, row, source, hpca):
    pets("images")
    written("x/labels.csv", header + "".join(row.format(*cells) for cells in ROWS))
    facts = hpca("data", source, "--json").json()
    assert facts["train"] == facts["test"] == dict.fromkeys(BOTH, 1)


def test_a_table_for_each_split_and_a_column_that_must_be_named(hpca):
    pets("train", "test")
    for split in ("train", "test"):
        written(
            f"x/{split}.csv",
            "file,kind,mood\n" + "".join(f"{file}.png,{name},calm\n" for file, name, _ in [*ROWS, ("gone", "cat", "")]),
        )
    assert "one of kind, mood; name it with --label-column" in hpca("data", "x").refusal()
    facts = hpca("data", "x", "--label-column=kind", "--json").json()
    assert facts["train"] == facts["test"] == BOTH and "gone.png" in facts["left_out"]


def test_a_zip_is_its_folder_and_writes_nothing_outside(tmp_path):
    root = pets("train/{}", "test/{}")
    with zipfile.ZipFile(shutil.make_archive("pets", "zip", ".", root), "a") as archive:
        archive.writestr("../../escaped.txt", "")
        archive.writestr("__MACOSX/x/train/cat/._cat0.png", "")
    assert load("pets.zip").digest == load(root).digest and not list(tmp_path.rglob("escaped.txt"))


def test_a_hugging_face_folder(hpca):
    for name in ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"):
        save_shard(f"hub/data/{name}.parquet", [0, 1, 2])
    save_shard("hub/data/test-00000-of-00001.parquet", [-1, -1])
    data = load(fill(Path("hub"), "banner.png"))
    assert (data.classes, data.train.labels.tolist(), len(data.test)) == (
        ("rows", "columns", "diagonal"),
        [0, 1, 2] * 2,
        3,
    )
    assert np.array_equal(data.test.images, PIXELS[:3].transpose(0, 3, 1, 2)) and "has no labels" in data.notes[0]
    Path("hub/data/train-00001-of-00002.parquet").write_bytes(b"PAR1")
    assert "cut off" in hpca("data", "hub").refusal()


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.7z", "a.csv"])
def test_a_sound_file_of_another_format_is_not_called_damaged(name, hpca):
    refusal = hpca("data", written(name, "label,pixel0\n1,0\n0,255\n")).refusal()
    assert "is not read" in refusal and "damaged" not in refusal


def test_one_scale_serves_a_bright_and_a_dark_split():
    train, test = PIXELS.astype("u2") * 257, np.full((30, 12, 12, 3), 200, "u2")
    train[0] = 200
    data = load(save_npz("a.npz", x_train=train, x_test=test))
    assert data.train.images[0].max() == data.test.images.max() == pytest.approx(200 / 65535)


def deep_folder(values, dtype):
    for number, value in enumerate(values):
        save_image(Path(f"x/train/{number}/1.tif"), np.full((4, 4), value, dtype))
    return save_image(Path("x/test/0/1.tif"), np.full((4, 4), values[0], dtype)).parents[2]


def test_float_files_share_one_scale():
    assert unit_range(load(deep_folder([0.9, 9, 200], "f4")).train.images)[:, 0, 0, 0] * 255 == pytest.approx(
        [0.9, 9, 200]
    )


@pytest.mark.parametrize(("values", "dtype"), [([-1000, 300_000], "i4"), ([0, 3000], "f4")])
def test_values_on_no_usual_scale_are_refused_until_the_flag_names_one(values, dtype, hpca):
    root = deep_folder(values, dtype)
    assert (
        f"from {values[0]} to {values[1]}" in (refusal := hpca("data", root).refusal()) and "--pixel-range" in refusal
    )
    assert hpca("data", root, f"--pixel-range={values[0]}:{values[1]}", "--json").json()["mean"] == 0.5


@pytest.mark.parametrize("bands", [2, 4, 13])
def test_an_arrays_bands_are_all_kept(bands, tiny_run, hpca):
    train, test = (stripes(count, channels=bands)[0] for count in (60, 30))
    path = save_npz("bands.npz", x_train=train, x_test=test)
    assert np.array_equal(load(path).train.images, train.transpose(0, 3, 1, 2))
    assert tiny_run("softhebb", "--only=softhebb", "--data", path, "--keep-models").status == 0
    assert len(hpca("predict", "out/models/softhebb.seed0.safetensors", path, "--json").json()) == 30


def test_the_channels_flag(hpca):
    path = save_npz("a.npz", x_train=PIXELS[:, :4], x_test=PIXELS[:30, :4])
    assert hpca("data", path, "--channels=last", "--json").json()["shape"] == [3, 4, 12]


def test_labels_of_plus_and_minus_one_and_pixels_of_0_and_1(hpca):
    signs = np.tile([1, -1], 30)
    assert (
        "−1 marks an unlabelled image"
        in hpca("data", save_npz("a.npz", y_train=signs, y_test=signs[:30], classes=None)).refusal()
    )
    path = save_npz("b.npz", x_train=PIXELS // 128, x_test=PIXELS[:30] // 128)
    assert (
        "--pixel-range 0:1" in hpca("data", path).out
        and hpca("data", path, "--pixel-range=0:1", "--json").json()["mean"] > 0.4
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_grey_image_is_upright_however_it_was_stored(orientation, suffix):
    upright, exif = PIXELS[0, :6, :, 0].copy(), Image.Exif()
    exif[0x0112] = orientation
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [upright.T, np.rot90(upright), upright[::-1, ::-1].T, np.rot90(upright, -1)]
    assert np.array_equal(
        read_image(save_image(Path(f"a.{suffix}"), stored[orientation - 1].copy(), exif=exif))[0, 0], upright
    )


def test_a_rotated_jpeg_with_a_mistyped_tag_is_read():
    """Orientation 6, and a resolution unit stored as text."""
    tags = bytes.fromhex("0112 0003 00000001 00060000") + bytes.fromhex("0128 0002 00000002 78000000")
    exif = b"Exif\0\0MM\0*" + bytes.fromhex("00000008 0002") + tags + bytes(4)
    assert read_image(save_image(Path("a.jpg"), PIXELS[0, :6], exif=exif)).shape == (1, 3, 12, 6)


def test_whatever_the_installed_pillow_reads():
    endings = ["pnm", "tga", "pcx", *["avif"] * ("avif" in features.get_supported_modules())]
    root = fill(Path("x"), "test/a/1.png", *(f"train/{name}/1.{ending}" for name in "ab" for ending in endings))
    assert len(load(root).train) == 2 * len(endings)


def test_large_photos_get_their_cost_and_the_flag(tiny_run):
    for number in range(6):
        save_image(Path(f"x/{number % 2}/{number}.jpg"), np.full((150, 200, 3), number, np.uint8))
    flags = (
        "softhebb",
        "--only=softhebb",
        "--data=x",
        "--set=hebbian.images=unlabelled",
    )  # Refused, once it has said so.
    assert "will take about" in (err := tiny_run(*flags).err) and "--image-size 64" in err
    assert "will take" not in tiny_run(*flags, "--image-size=16").err
