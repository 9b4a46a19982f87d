"""Helpers that write data sets in the layouts in which they are published."""

import io
import json
from pathlib import Path

import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from tests.helpers.image_files import PIXELS, fill

BOTH = {"cat": 2, "dog": 2}


def pets(*folders):
    """Each folder is a pattern with a place for the class."""
    return fill(
        Path("x"), *(f"{folder.format(name)}/{name}{n}.png" for folder in folders for name in BOTH for n in range(2))
    )


def save_shard(name, labels):
    def encoded(image):
        Image.fromarray(image).save(content := io.BytesIO(), "PNG")
        return {"bytes": content.getvalue(), "path": None}

    about = {"info": {"features": {"label": {"names": ["rows", "columns", "diagonal"], "_type": "ClassLabel"}}}}
    table = pa.table(
        {"img": list(map(encoded, PIXELS[: len(labels)])), "label": labels}, metadata={"huggingface": json.dumps(about)}
    )
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, name)
