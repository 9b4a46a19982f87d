"""One manifest for every source: writing it, reading it back, its groups, and the contact sheet."""

import base64
import csv
import io
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

import hpca_mode
from hpca_mode.config.settings import DataSettings
from hpca_mode.data.dataset import Split
from hpca_mode.data.readers.objects import as_source
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder
from tests.helpers.ambiguous_data import ROOT, notes, numbered, table
from tests.helpers.image_files import PIXELS, fill, load
from tests.helpers.samples import TINY, save_image, save_npz, written

VALIDATION = DataSettings(split="validation")
PLACES = {image.transpose(2, 0, 1).tobytes(): number for number, image in enumerate(PIXELS)}


def places(split):
    """Which of PIXELS these images are."""
    return [PLACES[image.tobytes()] for image in split.images]


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_files(root, rows, pattern):
    """Gives the rows with each one's `file`."""
    rows = rows.assign(file=[pattern.format(**row) for row in rows.to_dict("records")])
    for row in rows.itertuples():
        save_image(root / row.file, PIXELS[row.n])
    return rows


def as_folders(root, rows):
    save_files(root, rows, "{split}/{label}/{patient_id}/{n}.png")
    return root


def as_splits_below_classes(root, rows):
    save_files(root, rows, "all/{label}/{split}/{patient_id}/{n}.png")
    return root


def as_zip(root, rows):
    return shutil.make_archive(root / "a", "zip", as_folders(root / "x", rows))


def as_tar(root, rows):
    return shutil.make_archive(root / "a", "gztar", as_json_lines(root / "x", rows))


def as_table(root, rows):
    rows = save_files(root, rows, "images/{n:04}.png")
    rows.rename(columns={"n": "id"}).drop(columns="file").to_csv(root / "a.csv", sep=";")
    return root / "a.csv"


def as_one_hot_tables(root, rows):
    rows = save_files(root, rows, "{split}/{n}.png")
    for split, part in pd.concat([rows, pd.get_dummies(rows.label, dtype=int)], axis=1).groupby("split"):
        part.drop(columns=["n", "label", "split"]).to_csv(root / split / "_classes.csv", index=False)
    return root


def as_json_lines(root, rows):
    rows = save_files(root, rows, "part{n}/{n}.png")
    rows.drop(columns="n").to_json(root / "metadata.jsonl", orient="records", lines=True)
    return root


def as_lists(root, rows):
    rows = save_files(root, rows, "images/{label}/{n}.png")
    for split, part in rows.groupby("split"):
        written(root / f"meta/{split}.txt", "\n".join(part.file))
    rows[["file", "patient_id"]].to_csv(root / "patients.tsv", sep="\t", index=False)
    return root


def as_parquet(root, rows):
    for split, part in save_files(root / ".images", rows, "{n}.png").groupby("split"):
        images = [{"bytes": (root / ".images" / file).read_bytes()} for file in part.file]
        columns = {"image": images, "label": list(part.label), "patient_id": list(part.patient_id)}
        parquet.write_table(pa.table(columns), root / f"{split}-00000-of-00001.parquet")
    return root


def as_npz(root, rows):
    arrays = {}
    for split, part in rows.groupby("split"):
        arrays |= {
            f"x_{split}": PIXELS[part.n],
            f"y_{split}": list(part.label),
            f"groups_{split}": list(part.patient_id),
        }
    np.savez(root / "a.npz", **arrays)
    return root / "a.npz"


class Items(list):
    """A Dataset that numbers only the classes that it has."""

    def __init__(self, rows):
        self.classes = sorted(set(rows.label))
        super().__init__({"image": PIXELS[row.n], "label": self.classes.index(row.label)} for row in rows.itertuples())


def as_datasets(root, rows):
    parts = dict(list(rows.groupby("split")))
    groups = {split: part.patient_id for split, part in parts.items()}
    return as_source({split: Items(part) for split, part in parts.items()}, groups=groups)


LAYOUTS = [
    *(as_folders, as_splits_below_classes, as_zip, as_tar, as_table, as_one_hot_tables, as_json_lines, as_lists),
    *(as_parquet, as_npz, as_datasets),
]
NAMES = ["ant", "sea lion", "bär", "犬", "=1+1", "007", "12", "1e5", "a,b", 'say "no"', "'90s", "TRUE", "SEPT2", "@x"]


@st.composite
def data_sets(draw):
    classes = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True))
    scored = draw(st.sampled_from([["test"], ["test", "validation"]]))
    more = draw(st.lists(st.tuples(st.sampled_from(classes), st.sampled_from(["train", *scored])), max_size=12))
    pairs = [*((name, "train") for name in classes * 6), *((classes[-1], split) for split in scored), *more]
    rows = pd.DataFrame(pairs, columns=["label", "split"])
    rows["n"] = draw(st.permutations(range(len(rows))))
    rows["patient_id"] = [f"patient{row.Index // 2 + 100 * len(row.split)}" for row in rows.itertuples()]
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


@settings(max_examples=5, phases=[Phase.generate])  # Shrinking would write every layout hundreds of times.
@given(data_sets())
def test_every_layout_of_a_data_set_gives_one_manifest(hpca, rows):
    wanted = sorted(zip(rows.n, rows.label, rows.split, rows.patient_id, strict=True))
    for layout in LAYOUTS:
        root = Path(tempfile.mkdtemp(dir="."))
        source, path = layout(root, rows), Path(f"{root}.csv")
        assert (outcome := hpca("data", source, "--manifest", path)).status == 0, (layout.__name__, outcome.err)
        data, found = load(path), []
        assert data.digest == load(source).digest, layout.__name__
        for role in set(rows.split):
            listed, split = [row for row in rows_of(path) if row["split"] == role], getattr(data, role)
            assert [row["label"].removeprefix("'") for row in listed] == [data.classes[n] for n in split.labels]
            found += [
                (n, data.classes[label], role, row["group"])
                for n, label, row in zip(places(split), split.labels, listed, strict=True)
            ]
        assert sorted(found) == wanted, layout.__name__


def test_a_manifest_has_the_held_out_split_and_the_order_of_the_classes(hpca):
    labels = np.arange(60) % 12 - 1
    path = save_npz("a.npz", y_train=labels, x_test=None, y_test=None, classes=None, x_unlabelled=PIXELS[:3] // 2)
    assert hpca("data", path, "--manifest=out/m.csv").status == 0
    rows = rows_of("out/m.csv")
    assert load("out/m.csv").digest == load(path).digest and rows[3]["image"] == "../a.npz/x_train[3]"
    assert [n for n, row in enumerate(rows) if row["split"] == "test"] == places(load(path).test)


def test_so_has_that_of_a_named_data_set(hpca):
    assert hpca("data", "mnist-5k", "--manifest=m.csv").status == 0 and load("m.csv").digest == load("mnist-5k").digest


def test_names_stay_text_in_a_spreadsheet(hpca):
    names = ["=1+1", "+x", "-1", "@x", "007", "1-2", "NA", "TRUE", "MARCH1", "'x", "7", "cat"]
    fill(Path(), *(f"{name}/{n}.png" for name in names for n in "12"))
    assert hpca("data", ".", "--manifest=m.csv").status == 0
    rows = rows_of("m.csv")
    assert {row["label"] for row in rows} == {*(f"'{name}" for name in names[:-2]), "7", "cat"}
    assert not any(row["image"].startswith(("=", "+", "-", "@")) for row in rows)
    assert load("m.csv").digest == load(".").digest and set(load("m.csv").classes) == set(names)


def test_an_unknown_layout_comes_in_through_its_manifest(hpca, tiny_run):
    fill(ROOT, *(f"{name}.{n}.png" for name in ("cat", "dog") for n in range(5)))
    assert "--manifest" in hpca("data", ROOT).refusal()
    assert "fill in their labels" in hpca("data", ROOT, "--manifest=m.csv").err
    assert "--force" in hpca("data", ROOT, "--manifest=m.csv").refusal()
    draft = pd.read_csv("m.csv")
    draft.assign(label=draft.image.str[2:5]).to_csv("m.csv")
    assert "2 classes: cat, dog" in (outcome := tiny_run("softhebb", "--only=softhebb", "--data=m.csv")).err
    before = load("m.csv").digest
    save_image(ROOT / "cat.0.png", PIXELS[0])
    assert outcome.status == 0 and load("m.csv").digest != before


@pytest.mark.parametrize(
    ("cell", "message"),
    [("a.npz/x_train[60]", "no row 60"), ("a.npz/z[0]", "has no z"), ("1.png", "mixes"), ("a.npz/x_train[1]", "twice")],
)
def test_a_bad_row_of_a_manifest(cell, message, hpca):
    save_image(Path("1.png"))
    hpca("data", save_npz("a.npz"), "--manifest=m.csv")
    written("m.csv", Path("m.csv").read_text("utf-8") + f"{cell},rows,test,\n")
    assert message in hpca("data", "m.csv").refusal()


def lesions(column="lesion_id"):
    """Fifteen lesions with four photos each."""
    numbered(60)
    table(f"file,{column},label", (f"{n}.png,L{n // 4},{'abc'[n // 4 % 3]}" for n in range(60)))
    return ROOT


def assert_whole_groups(data):
    tried = data.select(VALIDATION)
    parts = [{n // 4 for n in places(split)} for split in (tried.train, tried.test, data.test)]
    assert list(map(len, parts)) == [9, 3, 3] and len(set.union(*parts)) == 15
    assert len(set(data.test.clusters)) == 3 and len(set(data.train.groups)) == 48  # Ridge still fits every image.


@pytest.mark.parametrize("column", ["lesion_id", "PatientID", "subject", "group"])
def test_a_subjects_images_stay_on_one_side(column):
    assert_whole_groups(load(lesions(column)))
    assert_whole_groups(load(ROOT))  # From the cache.


def test_so_do_those_in_a_subjects_folder_and_those_from_python():
    for number in range(60):
        save_image(ROOT / f"{'abc'[number // 4 % 3]}/patient_{number // 4}/{number}.png", PIXELS[number])
    assert_whole_groups(load(ROOT))
    assert_whole_groups(load(as_source((PIXELS, np.arange(60) // 4 % 3), groups=np.arange(60) // 4)))


def test_another_id_is_asked_about_and_any_other_column_is_named(hpca):
    assert "--group-column tree_id" in hpca("data", lesions("tree_id")).refusal()
    assert hpca("data", ROOT, "--group-column=tree_id", "--json").json()["groups"] == {"train": 12, "test": 3}
    assert hpca("data", ROOT, "--group-column=none", "--json").json()["groups"] == {}
    assert "did you mean 'tree_id'" in hpca("data", ROOT, "--group-column=tree").refusal()
    assert "not used: tree" in notes(hpca("data", lesions("tree"), "--json").json())


@given(st.integers(0, 10_000), st.integers(5, 15), st.integers(2, 10))
def test_subjects_with_many_classes_are_held_out_whole(seed, count, classes):
    random = np.random.RandomState(seed)
    subjects, labels = np.repeat(range(count), 2 * classes), np.tile(range(classes), 2 * count)
    whole = Split(random.randint(0, 256, (len(labels), 1, 4, 4), np.uint8), labels, None, subjects)
    kept, held = whole[random.permutation(len(whole))].hold_out(0.2)
    assert not set(kept.subjects) & set(held.subjects) and len(set(held.subjects)) == round(0.2 * count)


def test_your_own_splits_that_share_groups():
    groups = {"groups_train": np.arange(60) // 4, "groups_test": np.arange(30) // 4, "groups_val": np.arange(30) // 4}
    data = load(save_npz("a.npz", x_val=PIXELS[:30, ::-1], y_val=np.arange(30) % 3, **groups))
    assert data.digest != load(save_npz("b.npz")).digest and "share 8 groups" in " ".join(data.notes)
    tried = data.select(VALIDATION)
    assert not {n // 4 for n in places(tried.train)} & {n // 4 for n in places(tried.test)}


def test_groups_reach_the_verdict_and_a_folder_takes_no_others():
    options = {"data": save_npz("a.npz"), "only": "softhebb", "set": TINY["conv"], "backend": "builtin", "out": "out"}
    with pytest.raises(HpcaError, match="group_column"):
        hpca_mode.run("softhebb", groups=np.arange(60), **options)
    options["data"] = dict(np.load("a.npz"))
    with pytest.raises(HpcaError, match="59 entries, for 60 images"):
        hpca_mode.run("softhebb", groups=np.arange(59), **options)
    with pytest.raises(HpcaError, match="no such split"):
        hpca_mode.run("softhebb", groups={"val": np.arange(30)}, **options)
    hpca_mode.run("softhebb", seeds=1, groups={"testing": np.arange(30) // 5}, **options)
    assert json.loads(next(Path("out/scored").iterdir()).read_text())["groups"] == (np.arange(30) // 5).tolist()
    with pytest.raises(HpcaError, match="in other groups"):
        hpca_mode.run("softhebb", seeds=2, **options)


def test_the_contact_sheet_shows_each_class_and_split_in_its_place(hpca, tiny_run):
    colours = {"train/a": (200, 0, 0), "train/b": (0, 200, 0), "test/a": (0, 0, 200), "test/b": (9, 9, 9)}
    for folder, colour in colours.items():
        save_image(ROOT / folder / "1.png", Image.new("RGB", (20, 20), colour))
    assert hpca("data", ROOT, "--image-size=12", "--contact-sheet=s.png").status == 0
    sheet = np.asarray(Image.open(io.BytesIO(Path("s.png").read_bytes())))
    corners = [np.argwhere((sheet == colour).all(2))[0] for colour in colours.values()]
    (top, left), (bottom, right) = corners[0], corners[3]
    assert top < bottom and left < right and [list(one) for one in corners[1:3]] == [[bottom, left], [top, right]]
    assert tiny_run("softhebb", "--only=softhebb", "--data", ROOT, "--image-size=12").status == 0
    assert RunFolder(Path("out")).sheet_path.read_bytes() == Path("s.png").read_bytes()
    assert base64.b64encode(Path("s.png").read_bytes()) in Path("out/report/index.html").read_bytes()
