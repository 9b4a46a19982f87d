"""Writing a source's manifest, and reading it back."""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from hpca_mode.data.readers.python_objects import save_as_npz
from tests.helpers.image_files import PIXELS, ROOT, find_pixel_indices, load, save_images
from tests.helpers.samples import save_image, save_npz, written

pytestmark = pytest.mark.medium

AWKWARD_NAMES = [
    *("ant", "sea lion", "bär", "犬", "a,b", 'say "no"'),
    *("=1+1", "007", "12", "1e5", "'90s", "TRUE", "SEPT2", "@x"),
]


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@st.composite
def random_rows(draw):
    """Draw a data set as a table with the columns `label`, `split`, `patient_id` and `n`, an index into PIXELS."""
    classes = draw(st.lists(st.sampled_from(AWKWARD_NAMES), min_size=2, max_size=4, unique=True))
    scored_splits = draw(st.sampled_from([["test"], ["test", "validation"]]))
    pairs = [(name, "train") for name in classes * 6]
    pairs += [(classes[-1], split) for split in scored_splits]
    pairs += draw(
        st.lists(st.tuples(st.sampled_from(classes), st.sampled_from(["train", *scored_splits])), max_size=12)
    )
    rows = pd.DataFrame(pairs, columns=["label", "split"])
    rows["n"] = draw(st.permutations(range(len(rows))))
    # The name of each split has a different length, so no patient is in two splits.
    rows["patient_id"] = [f"patient{row.Index // 2 + 100 * len(row.split)}" for row in rows.itertuples()]
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def save_files(root, rows, pattern):
    """Write each row's image to the path that `pattern` gives it. Return the rows with that path as `file`."""
    rows = rows.assign(file=[pattern.format(**row) for row in rows.to_dict("records")])
    for row in rows.itertuples():
        save_image(root / row.file, PIXELS[row.n])
    return rows


# Each of these writes the rows below `root` in one layout, and returns what to give to `--data`.


def save_as_folders(root, rows):
    save_files(root, rows, "{split}/{label}/{patient_id}/{n}.png")
    return root


def save_as_splits_below_classes(root, rows):
    save_files(root, rows, "all/{label}/{split}/{patient_id}/{n}.png")
    return root


def save_as_zip(root, rows):
    return shutil.make_archive(root / "a", "zip", save_as_folders(root / "x", rows))


def save_as_tar(root, rows):
    return shutil.make_archive(root / "a", "gztar", save_as_json_lines(root / "x", rows))


def save_as_table(root, rows):
    rows = save_files(root, rows, "images/{n:04}.png")
    rows.rename(columns={"n": "id"}).drop(columns="file").to_csv(root / "a.csv", sep=";")
    return root / "a.csv"


def save_as_one_hot_tables(root, rows):
    rows = save_files(root, rows, "{split}/{n}.png")
    rows = pd.concat([rows, pd.get_dummies(rows.label, dtype=int)], axis=1)
    for split, part in rows.groupby("split"):
        part.drop(columns=["n", "label", "split"]).to_csv(root / split / "_classes.csv", index=False)
    return root


def save_as_json_lines(root, rows):
    rows = save_files(root, rows, "part{n}/{n}.png")
    rows.drop(columns="n").to_json(root / "metadata.jsonl", orient="records", lines=True)
    return root


def save_as_lists(root, rows):
    rows = save_files(root, rows, "images/{label}/{n}.png")
    for split, part in rows.groupby("split"):
        written(root / f"meta/{split}.txt", "\n".join(part.file))
    rows[["file", "patient_id"]].to_csv(root / "patients.tsv", sep="\t", index=False)
    return root


def save_as_parquet(root, rows):
    for split, part in save_files(root / ".images", rows, "{n}.png").groupby("split"):
        images = [{"bytes": (root / ".images" / file).read_bytes()} for file in part.file]
        columns = {"image": images, "label": list(part.label), "patient_id": list(part.patient_id)}
        parquet.write_table(pa.table(columns), root / f"{split}-00000-of-00001.parquet")
    return root


def save_as_arrays(root, rows):
    arrays = {}
    for split, part in rows.groupby("split"):
        arrays[f"x_{split}"] = PIXELS[part.n]
        arrays[f"y_{split}"] = list(part.label)
        arrays[f"groups_{split}"] = list(part.patient_id)
    np.savez(root / "a.npz", **arrays)
    return root / "a.npz"


class ListDataset(list):
    """A Dataset that numbers only the classes that it has."""

    def __init__(self, rows):
        self.classes = sorted(set(rows.label))
        super().__init__({"image": PIXELS[row.n], "label": self.classes.index(row.label)} for row in rows.itertuples())


def save_as_datasets(root, rows):
    datasets = {}
    groups = {}
    for split, part in rows.groupby("split"):
        datasets[split] = ListDataset(part)
        groups[split] = part.patient_id
    return save_as_npz(datasets, groups=groups)


@pytest.mark.parametrize(
    "save_layout",
    [
        save_as_folders,
        save_as_splits_below_classes,
        save_as_zip,
        save_as_tar,
        save_as_table,
        save_as_one_hot_tables,
        save_as_json_lines,
        save_as_lists,
        save_as_parquet,
        save_as_arrays,
        save_as_datasets,
    ],
)
@settings(max_examples=5, phases=[Phase.generate])  # Shrinking would write the layout hundreds of times.
@given(rows=random_rows())
def test_every_layout_of_a_data_set_gives_the_same_manifest(save_layout, hpca, rows):
    root = Path(tempfile.mkdtemp(dir="."))
    source = save_layout(root, rows)
    manifest_path = Path(f"{root}.csv")
    outcome = hpca("data", source, "--manifest", manifest_path)
    assert outcome.status == 0, outcome.err
    data = load(manifest_path)
    assert data.digest == load(source).digest

    loaded_rows = []
    for role in set(rows.split):
        split = getattr(data, role)
        manifest_rows = [row for row in read_csv(manifest_path) if row["split"] == role]
        for n, label, row in zip(find_pixel_indices(split), split.labels, manifest_rows, strict=True):
            assert row["label"].removeprefix("'") == data.classes[label]
            loaded_rows.append((n, data.classes[label], role, row["group"]))
    assert sorted(loaded_rows) == sorted(zip(rows.n, rows.label, rows.split, rows.patient_id, strict=True))


def test_a_manifest_has_the_held_out_split_and_the_order_of_the_classes(hpca):
    labels = np.arange(60) % 12 - 1  # In alphabetical order, the class 10 would come before 2.
    path = save_npz("a.npz", y_train=labels, x_test=None, y_test=None, classes=None, x_unlabelled=PIXELS[:3] // 2)
    assert hpca("data", path, "--manifest=out/m.csv").status == 0
    rows = read_csv("out/m.csv")
    assert load("out/m.csv").digest == load(path).digest
    assert rows[3]["image"] == "../a.npz/x_train[3]"
    assert [n for n, row in enumerate(rows) if row["split"] == "test"] == find_pixel_indices(load(path).test)


def test_a_named_data_set_has_a_manifest_too(hpca):
    assert hpca("data", "mnist-5k", "--manifest=m.csv").status == 0
    assert load("m.csv").digest == load("mnist-5k").digest


def test_names_stay_text_in_a_spreadsheet(hpca):
    unsafe_names = ["=1+1", "+x", "-1", "@x", "007", "1-2", "NA", "TRUE", "MARCH1", "'x"]
    safe_names = ["7", "cat"]
    save_images(Path(), *(f"{name}/{n}.png" for name in unsafe_names + safe_names for n in range(2)))
    assert hpca("data", ".", "--manifest=m.csv").status == 0
    rows = read_csv("m.csv")
    assert {row["label"] for row in rows} == {*(f"'{name}" for name in unsafe_names), *safe_names}
    assert not any(row["image"].startswith(("=", "+", "-", "@")) for row in rows)
    data = load("m.csv")
    assert data.digest == load(".").digest
    assert set(data.classes) == {*unsafe_names, *safe_names}


def test_an_unknown_layout_can_be_read_through_a_draft_manifest(hpca, tiny_run):
    save_images(ROOT, *(f"{name}.{n}.png" for name in ("cat", "dog") for n in range(5)))
    assert "--manifest" in hpca("data", ROOT).refusal()
    assert "fill in their labels" in hpca("data", ROOT, "--manifest=m.csv").err
    draft = pd.read_csv("m.csv")
    draft.assign(label=draft.image.str.extract("(cat|dog)", expand=False)).to_csv("m.csv")
    outcome = tiny_run("softhebb", "--only=softhebb", "--data=m.csv")
    assert outcome.status == 0
    assert "2 classes: cat, dog" in outcome.err


def test_loading_a_manifest_notices_an_edited_image(hpca):
    save_images(ROOT, "train/a/1.png", "train/b/1.png", "test/a/1.png")
    hpca("data", ROOT, "--manifest=m.csv")
    digest = load("m.csv").digest
    save_image(ROOT / "train/a/1.png", PIXELS[0])
    assert load("m.csv").digest != digest


@pytest.mark.parametrize(
    ("cell", "message"),
    [("a.npz/x_train[60]", "no row 60"), ("a.npz/z[0]", "has no z"), ("1.png", "mixes"), ("a.npz/x_train[1]", "twice")],
)
def test_a_bad_row_in_a_manifest_is_reported(cell, message, hpca):
    save_image(Path("1.png"))
    hpca("data", save_npz("a.npz"), "--manifest=m.csv")
    written("m.csv", Path("m.csv").read_text("utf-8") + f"{cell},rows,test,\n")
    assert message in hpca("data", "m.csv").refusal()
