"""Reading Parquet files as the Hugging Face Hub stores them."""

from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from tests.helpers.image_files import PIXELS, load, save_images
from tests.helpers.layouts import save_parquet_shard
from tests.helpers.samples import CLASSES


@pytest.mark.medium
def test_a_hugging_face_repository_with_an_unlabelled_test_split():
    for name in ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"):
        save_parquet_shard(f"hub/data/{name}.parquet", [0, 1, 2])
    save_parquet_shard("hub/data/test-00000-of-00001.parquet", [-1, -1])
    data = load(save_images(Path("hub"), "banner.png"))
    assert data.classes == CLASSES
    assert data.train.labels.tolist() == [0, 1, 2, 0, 1, 2]
    assert np.array_equal(data.test.images, PIXELS[:3].transpose(0, 3, 1, 2))
    assert "has no labels" in data.notes[0]


@pytest.mark.medium
def test_row_numbers_that_restart_in_each_shard_are_not_groups():
    for path in ("hub/train-0.parquet", "hub/train-1.parquet"):
        save_parquet_shard(path, [0, 1, 2] * 4)
        parquet.write_table(parquet.read_table(path).append_column("id", [list(range(12))]), path)
    assert load("hub").train.subjects is None


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: content[:4], id="cut off"),
        pytest.param(lambda content: content[:4] + bytes([255] * 40) + content[44:], id="a damaged page"),
    ],
)
def test_a_damaged_file_is_named(damage, hpca):
    save_parquet_shard("hub/train.parquet", [0, 1, 2] * 3)
    path = Path("hub/test.parquet")
    save_parquet_shard(path, [0, 1, 2])
    path.write_bytes(damage(path.read_bytes()))
    assert "test.parquet is cut off or damaged" in hpca("data", "hub").refusal()
