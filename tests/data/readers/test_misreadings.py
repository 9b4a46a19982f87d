"""Sources that are easily misread: each is read rightly, or is refused with the flag that settles it."""

import json
import os
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pyarrow import parquet
from torch.utils.data import ConcatDataset, Subset, random_split
from torchvision import transforms
from torchvision.datasets import ImageFolder

from hpca_mode.data.readers.objects import as_source
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import PACKAGE
from tests.helpers.ambiguous_data import ROOT, notes, numbered, table
from tests.helpers.image_files import PIXELS, fill, load, read_image
from tests.helpers.layouts import BOTH, pets, save_shard
from tests.helpers.samples import save_image, save_npz, stripes, written

SPECIES = ["ant", "bee", "cow"] * 4


def labels_of(data):
    """Place in PIXELS → class, found by content."""
    places = {image.transpose(2, 0, 1).tobytes(): number for number, image in enumerate(PIXELS)}
    pairs = (pair for split in (data.train, data.test) for pair in zip(split.images, split.labels, strict=True))
    return {places[image.tobytes()]: data.classes[label] if label >= 0 else None for image, label in pairs}


def image_folder(name, classes, **options):
    return ImageFolder(fill(Path(name), *(f"{one}/{name}{n}.png" for one in classes for n in range(3))), **options)


def test_the_classes_of_two_datasets_are_matched_by_name():
    train, test = image_folder("train", ["ant", "bee", "cow"]), image_folder("test", ["bee", "cow"])
    for data in ({"test": test, "train": train}, (train, Subset(test, range(6)))):
        assert load(as_source(data)).digest == load(".").digest
    with pytest.raises(HpcaError, match="test class 'ant' has no training images"):
        load(as_source((test, train)))
    aligned = ImageFolder("test", target_transform=lambda label: label + 1)
    assert load(as_source((train, aligned))).test.labels.tolist() == [1, 1, 1, 2, 2, 2]


def test_names_outlast_splitting_and_joining():
    whole = ConcatDataset([image_folder("a", ["bee", "cow"]), image_folder("b", ["ant", "bee"])])
    data = load(as_source(tuple(random_split(whole, [11, 1], torch.Generator().manual_seed(0)))))
    found = [data.classes[label] for label in (*data.train.labels, *data.test.labels)]
    assert sorted(found) == ["ant"] * 3 + ["bee"] * 6 + ["cow"] * 3


@pytest.mark.parametrize("keys", [("pixel_values", "labels"), ("image", "target"), ("x", "y")])
def test_items_with_other_keys(keys):
    items = [dict(zip(keys, pair, strict=True)) for pair in zip(PIXELS[:12], SPECIES, strict=True)]
    assert labels_of(load(as_source(items))) == dict(enumerate(SPECIES))
    with pytest.raises(HpcaError, match=f"have the keys {keys[0]}, dx"):
        as_source([{keys[0]: PIXELS[0], "dx": 1}] * 3)


@pytest.mark.parametrize("transform", [transforms.RandomHorizontalFlip(0.05), transforms.ColorJitter(0.2)])
def test_a_random_transform_is_refused_by_name(transform):
    torch.manual_seed(0)
    dataset = image_folder("a", "ab", transform=transforms.Compose([transform, transforms.ToTensor()]))
    with pytest.raises(HpcaError, match=rf"{type(transform).__name__}.*hebbian\.views"):
        as_source(Subset(dataset, range(6)))


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "index", "row"])
@pytest.mark.parametrize("name", ["id", "image_id"])
def test_row_numbers_are_not_the_names_of_files(index, name):
    numbered()
    order = np.random.RandomState(0).permutation(12)
    table(f"{index},{name},label", (f"{row},{n},{SPECIES[n]}" for row, n in enumerate(order)))
    assert labels_of(load(ROOT)) == dict(enumerate(SPECIES))


def test_two_columns_that_may_name_the_files(hpca):
    numbered()
    table("shot,frame,label", (f"{11 - n},{n},{SPECIES[n]}" for n in range(12)))
    assert all(word in hpca("data", ROOT).refusal() for word in ("shot (11", "frame (0", "--image-column"))
    assert hpca("data", ROOT, "--image-column=frame", "--manifest=m.csv").status == 0
    assert labels_of(load("m.csv")) == dict(enumerate(SPECIES))


def test_a_coordinate_is_no_label(hpca):
    numbered()
    table("file,x,y,species", (f"{n}.png,{n},{n % 2},{SPECIES[n]}" for n in range(12)))
    assert "one of x, y, species; name it with --label-column" in hpca("data", ROOT).refusal()
    facts = hpca("data", ROOT, "--label-column=species", "--json").json()
    assert facts["classes"] == SPECIES[:3] and "not used: x (such as '9'), y" in notes(facts)


@pytest.mark.parametrize("blank", ["NA", "nan", "#N/A", "-1", "-1.0", "null", "None", ""])
def test_a_missing_label_is_no_class(blank, hpca):
    numbered(14)
    rows = [f"{n}.png,{label},{'train' if n % 2 else 'test'}" for n, label in enumerate([*SPECIES, blank, blank])]
    table("file,label,split", rows)
    facts = hpca("data", ROOT, "--json").json()
    assert (facts["classes"], facts["unlabelled"], list(facts["left_out"])) == (SPECIES[:3], 1, ["12.png"])
    assert "1 training images have no label" in notes(facts)
    assert len(hpca("data", ROOT, "--labels=as-written", "--json").json()["classes"]) == 3 + bool(blank)


@pytest.mark.parametrize("labels", [["a", "b", np.nan], ["a", "b", None], [0, 1, np.nan]])
@pytest.mark.parametrize("kind", [None, object, "category"])
def test_a_gap_in_a_series_is_no_class(labels, kind):
    data = load(as_source((PIXELS, pd.Series(labels * 20, dtype=kind))))
    assert len(data.classes) == 2 and (data.train.labels < 0).sum() == 20 and "20 training images" in data.notes[0]


@pytest.mark.parametrize("labels", [("-1", "1"), ("-1", "-2", "0"), ("A", "a"), ("A+", "A-"), ("1_2", "2_1")])
def test_labels_that_only_look_missing_or_alike(labels):
    numbered()
    table("file,label", (f"{n}.png,{labels[n % len(labels)]}" for n in range(12)))
    assert load(ROOT).classes == tuple(sorted(labels))


def test_a_folder_called_na_is_a_class():
    assert load(fill(ROOT, *(f"{name}/{n}.png" for name in ("EU", "NA", "-1") for n in "12"))).classes == (
        "-1",
        "EU",
        "NA",
    )


@pytest.mark.parametrize("other", ["scab\xa0rust", "scab  rust", "scab\u200b rust"])
def test_spaces_make_no_class(other):
    numbered()
    table("file,label", (f"{n}.png,{['healthy', 'scab rust', other][n % 3]}" for n in range(12)))
    assert load(ROOT).classes == ("healthy", "scab rust")


@pytest.mark.parametrize("pair", [("Cat", "cat"), ("rust scab", "scab rust"), ("sea lion", "sea_lion")])
def test_spellings_that_may_be_one_class(pair, hpca):
    numbered()
    table("file,label", (f"{n}.png,{[*pair, 'dog'][n % 3]}" for n in range(12)))
    assert f"{pair[0]!r} and {pair[1]!r} may be one class or two" in hpca("data", ROOT).refusal()
    counts = [len(hpca("data", ROOT, "--labels", how, "--json").json()["classes"]) for how in ("merged", "as-written")]
    assert counts == [2, 3]


@pytest.mark.parametrize(
    ("folders", "name"), [("part{}", "metadata.jsonl"), ("site{}", "metadata.jsonl"), ("images_00{}", "labels.jsonl")]
)
def test_json_lines_beside_folders_that_are_no_classes(folders, name):
    files = [f"{folders.format(n % 2)}/{n}.png" for n in range(12)]
    for number, file in enumerate(files):
        save_image(ROOT / file, PIXELS[number])
    table(None, (json.dumps({"file_name": file, "label": SPECIES[n]}) for n, file in enumerate(files)), name)
    assert labels_of(load(ROOT)) == dict(enumerate(SPECIES))


def test_folders_and_a_table_that_disagree(hpca):
    pets("{}")
    table("file,label", (f"{name}{n}.png,{['day', 'night'][n]}" for name in BOTH for n in range(2)))
    refusal = hpca("data", ROOT).refusal()
    assert "cat, dog (--label-column folder1)" in refusal and "day, night of labels.csv" in refusal
    for column, classes in (("folder1", ["cat", "dog"]), ("label", ["day", "night"])):
        assert hpca("data", ROOT, "--label-column", column, "--json").json()["classes"] == classes


@pytest.mark.parametrize("line", ["{0}/{1}", "images/{0}/{1}.png", "./{0}/{1}.png {2}", "{1}.png\t{2}"])
def test_lists_give_the_splits(line, hpca):
    fill(ROOT, *(f"images/{name}/{name}{n}.png" for name in BOTH for n in range(5)))
    written("x/meta/classes.txt", "cat\ndog\n")
    for split, numbers in (("train", range(2)), ("test", range(2, 5))):
        rows = (line.format(name, f"{name}{n}", int(name == "cat")) for name in BOTH for n in numbers)
        table(None, rows, f"meta/{split}.txt")
    facts = hpca("data", ROOT, "--json").json()
    assert (facts["train"], facts["test"]) == (BOTH, {"cat": 3, "dog": 3})


def test_a_list_of_test_images_alone_and_a_column_of_splits(hpca):
    fill(ROOT, *(f"{name}/{n}.png" for name in BOTH for n in range(5)))
    rows = [f"{name}/{n}.png" for name in BOTH for n in range(3)]
    for name, header, ending in (("testing_list.txt", None, ""), ("a.csv", "path,is_valid", ",True")):
        path = table(header, (row + ending for row in rows), name)
        assert hpca("data", ROOT, "--json").json()["train"] == BOTH
        path.unlink()


def test_splits_below_the_classes(hpca):
    facts = hpca("data", pets("{}/train", "{}/Test"), "--json").json()
    assert (facts["train"], facts["test"], facts["notes"]) == (BOTH, BOTH, [])


def test_records_that_cannot_be_read_are_named(hpca):
    pets("{}")
    written("x/train_test_split.txt", "1 0\n2 1\n"), written("x/patients.xlsx", ""), written("x/README.txt", "Hello")
    assert "not used: patients.xlsx, train_test_split.txt." in notes(hpca("data", ROOT, "--json").json())


def test_a_deeper_level_of_folders(hpca):
    fill(ROOT, *(f"{name[0]}/{name}/{n}.png" for name in ("airfield", "barn") for n in range(3)))
    assert "folder2 (such as 'barn')" in notes(hpca("data", ROOT, "--json").json())
    fill(ROOT, "a/abbey/1.png", "a/abbey/2.png")
    refusal = hpca("data", ROOT).refusal()
    assert "a, b (--label-column folder1)" in refusal and "abbey, airfield, barn below them" in refusal
    assert hpca("data", ROOT, "--label-column=folder2", "--json").json()["classes"] == ["abbey", "airfield", "barn"]


def test_one_hot_columns(hpca):
    numbered(13, "train/{}.png")
    rows = [f"{n}.png, " + ", ".join(str(int(n % 3 == k)) for k in range(3)) for n in range(12)]
    table("filename, ant, bee, cow", [*rows, "12.png, 0, 0, 0"], "train/_classes.csv")
    assert labels_of(load(ROOT)) == dict(enumerate([*SPECIES, None]))
    table("filename, ant, bee, cow", [*rows, "12.png, 1, 1, 0"], "train/_classes.csv")
    assert (
        "several of the classes ant, bee, cow" in (refusal := hpca("data", ROOT).refusal()) and "--label" not in refusal
    )


def test_a_table_for_a_flat_test_folder_beside_class_folders(hpca):
    files = {"Train": [f"Train/{n % 2}/{n}.png" for n in range(4)], "Test": [f"Test/0000{n}.png" for n in range(3)]}
    for name, paths in (files | {"Meta": ["Meta/0.png", "Meta/1.png"]}).items():
        fill(ROOT, *paths)
        table("Width,ClassId,Path", (f"12,{n % 2},{path}" for n, path in enumerate(paths)), f"{name}.csv")
    facts = hpca("data", ROOT, "--json").json()
    assert (facts["train"], facts["test"]) == ({"0": 2, "1": 2}, {"0": 2, "1": 1}) and "Meta/0.png" in facts["left_out"]
    assert "Meta.csv, Test.csv" in notes(hpca("data", "x/Train.csv", "--json").json())


@pytest.mark.parametrize(
    ("files", "cells"), [("{:03}.png", "{}"), ("cafe\u0301/{}.png", "caf\xe9/{}.png"), ("{}.png", "{}.0")]
)
def test_names_as_a_table_changes_them(files, cells):
    numbered(12, files)
    save_image(ROOT / "other" / "0.png") if "/" in files else None
    table("id,label", (f"{cells.format(n)},{SPECIES[n]}" for n in range(12)))
    assert labels_of(load(ROOT / "labels.csv")) == dict(enumerate(SPECIES))


@pytest.mark.parametrize("title", ["sep=;", "Survey of 2021", "Survey, all sites;", "Survey;2021\n;"])
def test_a_row_above_the_header(title):
    numbered()
    table(f"{title}\nfile;label", (f"{n}.png;{SPECIES[n]}" for n in range(12)))
    data = load(ROOT / "labels.csv")
    assert labels_of(data) == dict(enumerate(SPECIES)) and "above its header" in data.notes[0]


@pytest.mark.parametrize("cell", ["{split}/{n}.png", "{n}.png", "{n}"])
def test_a_missing_file_is_not_its_namesake(cell, hpca):
    fill(ROOT, *(f"{split}/{n}.png" for split in ("train", "test") for n in range(5)))
    Path("x/test/4.png").unlink()
    table("file,label,split", (f"{cell.format(split=s, n=n)},{n % 2},{s}" for s in ("train", "test") for n in range(5)))
    facts = hpca("data", ROOT, "--json").json()
    assert facts["left_out"] == {cell.format(split="test", n=4): "listed in labels.csv, and not found"}
    assert (facts["train"], facts["test"]) == ({"0": 3, "1": 2}, {"0": 2, "1": 2})


def test_a_table_of_paths_that_lead_out_of_its_folder():
    numbered()
    written("tables/a.csv", "path,kind\n" + "".join(f"../x/{n}.png,{SPECIES[n]}\n" for n in range(12)))
    assert labels_of(load("tables/a.csv")) == dict(enumerate(SPECIES))


def save_deep_png(path, values):
    """Pillow cannot write 16-bit colour."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    height, width, bands = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND"))
    return path


def test_sixteen_bit_colour_keeps_every_level(hpca):
    values = np.arange(4095).reshape(39, 35, 3)
    for bands in (values, np.dstack([values, np.full((39, 35), 65535)])):
        found = read_image(save_deep_png(Path("a.png"), bands))[0].transpose(1, 2, 0)
        assert np.array_equal((found * 65535).round(), values)
    for name in ("train/a", "train/b", "test/a"):
        save_deep_png(ROOT / name / "1.png", values)
    assert hpca("data", ROOT, "--pixel-range=0:4094", "--json").json()["mean"] == pytest.approx(0.5)
    with pytest.raises(ValueError, match="would lose its low bits"):
        read_image(save_deep_png(Path("a.png"), values[..., :2]))


@pytest.mark.parametrize("separator", ["/", "\\"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_with_unflagged_names(separator, encoding):
    name = "bär".encode(encoding)
    with zipfile.ZipFile("a.zip", "w") as archive:
        for folder in ("#" * len(name), "cat"):
            archive.writestr(f"{folder}{separator}", "")
            for number in range(2):
                archive.writestr(
                    f"{folder}{separator}{number}.png", save_image(Path(f"{folder}/{number}.png")).read_bytes()
                )
    Path("a.zip").write_bytes(Path("a.zip").read_bytes().replace(b"#" * len(name), name))
    assert load("a.zip").classes == ("bär", "cat")


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_a_tar_is_its_folder_and_a_cut_one_is_refused(suffix, hpca):
    with tarfile.open(path := Path(f"pets.{suffix}"), f"w:{suffix[4:]}") as archive:
        archive.add(pets("train/{}", "test/{}"))
        last = archive.offset - 1024
    assert (load(path).name, load(path).digest) == ("pets", load(ROOT).digest)
    content = path.read_bytes()
    for size in (0, 700, len(content) // 2, last if suffix == "tar" else len(content) - 4):
        path.write_bytes(content[:size])
        assert f"{path} is cut off" in hpca("data", path).refusal()


def test_a_tar_writes_nothing_outside(hpca, tmp_path):
    with tarfile.open("a.tar", "w") as archive:
        archive.add(written("a.txt", ""), "../../escaped.txt")
    assert "cannot be unpacked" in hpca("data", "a.tar").refusal() and not list(tmp_path.rglob("escaped.txt"))


def test_row_numbers_that_restart_in_each_shard_are_no_groups():
    for number in range(2):
        save_shard(name := f"hub/train-{number}.parquet", [0, 1, 2] * 4)
        parquet.write_table(parquet.read_table(name).append_column("id", [[*range(12)]]), name)
    assert load("hub").train.subjects is None


def test_a_damaged_parquet_page_names_its_file(hpca):
    save_shard("hub/train.parquet", [0, 1, 2] * 3), save_shard("hub/test.parquet", [0, 1, 2])
    content = Path("hub/test.parquet").read_bytes()
    Path("hub/test.parquet").write_bytes(content[:4] + bytes([255] * 40) + content[44:])
    assert "test.parquet is cut off or damaged" in hpca("data", "hub").refusal()


@pytest.mark.slow
def test_accents_under_an_ascii_locale():
    numbered(12, "café/{}.png")
    table("file,label", (f"café/{n}.png,{['bär', 'éléphant'][n % 2]}" for n in range(12)))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": str(PACKAGE.parent)}
    for arguments in (["x", "--manifest=m.csv"], ["m.csv"], ["m.csv", "--json"]):
        command = [sys.executable, "-m", "hpca_mode", "data", *arguments]
        out = subprocess.run(command, env=os.environ | locale, capture_output=True, check=True).stdout
    assert json.loads(out)["train"] == {"bär": 5, "éléphant": 5}


@pytest.mark.parametrize("name", ["mnist_train.csv", "train-images-idx3-ubyte", "cat/1.npy"])
def test_a_folder_of_pixels_in_another_form(name, hpca):
    written(ROOT / name, "label,pixel0\n1,0\n0,255\n")
    assert name in (refusal := hpca("data", ROOT).refusal()) and "numpy.savez" in refusal


def test_a_key_that_is_not_read_is_named():
    assert "not used: fold" in load(save_npz("a.npz", fold=stripes(60)[1])).notes[0]
