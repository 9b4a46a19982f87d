"""A source is refused if its reading could depend on a part that goes unused. Stray files are harmless."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers.image_files import PIXELS, ROOT, load, save_images
from tests.helpers.samples import save_image, written

pytestmark = pytest.mark.medium


def save_folders(*folders, count=10):
    save_images(ROOT, *(f"{folder}/{Path(folder).name}{n}.png" for folder in folders for n in range(count)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.md", "The images cat0.png and dog1.png are for training."),
        ("LICENSE", "Anyone may copy this."),
        ("classes.txt", "cat\ndog\n"),
        ("download.py", "print(1)"),
        ("cat/Thumbs.db", "\0"),
        ("dataset.json", '{"name": "pets", "year": 2020}'),
    ],
)
def test_a_stray_file_changes_nothing(name, text):
    save_folders("cat", "dog")
    digest = load(ROOT).digest
    written(ROOT / name, text)
    assert load(ROOT).digest == digest


def test_the_archive_that_a_folder_came_from_is_harmless():
    save_folders("cat", "dog")
    digest = load(ROOT).digest
    shutil.move(shutil.make_archive("pets", "zip", ROOT), ROOT)
    assert load(ROOT).digest == digest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.xlsx", "PK\0"),
        ("imagelabels.mat", "\0"),
        ("train_test_split.txt", "".join(f"{n} {n % 2}\n" for n in range(20))),
        ("info.json", '{"cat0.png": 1, "cat1.png": 0, "dog0.png": 1}'),
    ],
)
def test_a_file_that_could_hold_labels_or_splits_is_refused_until_it_is_skipped(name, text, hpca):
    save_folders("cat", "dog")
    written(ROOT / name, text)
    message = hpca("data", ROOT).refusal()
    assert name in message
    assert "--manifest" in message
    assert hpca("data", ROOT, f"--split={name}=skip", "--json").json()["classes"] == ["cat", "dog"]


def test_shards_with_a_label_file_for_each_image_are_not_classes(hpca):
    save_folders("00000", "00001")
    for image in ROOT.glob("*/*.png"):
        written(image.with_suffix(".cls"), "1")
    assert ".cls" in hpca("data", ROOT).refusal()


def test_a_folder_that_could_be_the_test_split_is_refused_without_a_guess_at_its_role(hpca):
    save_folders("train/cat", "train/dog", "holdout/cat", "holdout/dog")
    assert "--split holdout=ROLE" in hpca("data", ROOT).refusal()
    assert hpca("data", ROOT, "--split=holdout=test", "--json").json()["test"] == {"cat": 10, "dog": 10}


def test_a_refused_source_still_gives_a_manifest_that_can_be_read(hpca):
    save_folders("cat", "dog")
    written(ROOT / "labels.xlsx", "PK\0")
    assert hpca("data", ROOT, "--manifest=draft.csv").status == 0
    data = load("draft.csv")
    assert data.classes == ("cat", "dog")
    assert len(data.train) + len(data.test) == 20


def test_a_class_whose_images_are_in_another_format_is_not_lost(hpca):
    save_folders("cat", "dog")
    for n in range(5):
        written(ROOT / f"fox/{n}.heic", "\0")
    assert "fox/0.heic" in hpca("data", ROOT).refusal()


def test_masks_beside_their_photos_are_not_taken_for_photos(hpca):
    for n, pixels in enumerate(PIXELS[:12]):
        folder = ROOT / ("cat", "dog")[n % 2]
        save_image(folder / f"{n}.png", pixels)
        save_image(folder / f"{n}_mask.png", np.uint8(255) * (pixels[..., 0] > 128))
    assert "seems to be a mask" in hpca("data", ROOT).refusal()


def test_a_folder_for_images_without_a_label_is_no_class(hpca):
    save_folders("cat", "dog", "no_label")
    summary = hpca("data", ROOT, "--json").json()
    assert summary["classes"] == ["cat", "dog"]
    assert summary["unlabelled"] == 10


def test_a_label_in_a_list_is_the_rest_of_the_line():
    save_images(ROOT, *(f"images/{n:07}.png" for n in range(12)))
    labels = ("Cessna 172", "Cessna 208", "Boeing 737 Max")
    written(ROOT / "labels.txt", "".join(f"{n:07} {labels[n % 3]}\n" for n in range(12)))
    assert set(load(ROOT).classes) == set(labels)


def test_one_hot_labels_and_patients_in_two_tables_are_joined(hpca):
    save_images(ROOT, *(f"images/im{n}.png" for n in range(24)))
    one_hot = ("1.0,0.0,0.0", "0.0,1.0,0.0", "0.0,0.0,1.0")
    written(ROOT / "truth.csv", "image,BCC,MEL,NV\n" + "".join(f"im{n},{one_hot[n % 3]}\n" for n in range(24)))
    rows = "".join(f"im{n},{30 + n % 3},{'mf'[n % 4 // 2]},p{n // 2}\n" for n in range(24))
    written(ROOT / "metadata.csv", "image,age,sex,patient_id\n" + rows)
    summary = hpca("data", ROOT, "--json").json()
    assert summary["classes"] == ["BCC", "MEL", "NV"]
    assert sum(summary["groups"].values()) == 12


def save_tiffs(further_pages):
    for n, pixels in enumerate(PIXELS[:12]):
        first = Image.fromarray(pixels[..., 0])
        save_image(ROOT / f"{'ab'[n % 2]}/{n}.tif", first, save_all=True, append_images=further_pages(first))


def test_a_tiff_with_a_page_for_each_band_is_refused(hpca):
    save_tiffs(lambda first: [first.rotate(90), first.rotate(180)])
    assert "a TIFF with 3 pages" in hpca("data", ROOT).refusal()


def test_the_thumbnail_in_a_tiff_is_harmless():
    save_tiffs(lambda first: [first.resize((6, 6))])
    assert load(ROOT).train.shape == (1, 12, 12)


def test_the_hint_for_numbered_splits_proposes_no_role(hpca):
    save_images(ROOT, *(f"{n}.png" for n in range(12)))
    written(ROOT / "a.csv", "image,label,split\n" + "".join(f"{n}.png,{'ab'[n % 2]},{n % 3}\n" for n in range(12)))
    assert "--split 0=ROLE" in hpca("data", ROOT).refusal()
