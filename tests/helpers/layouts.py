"""Helpers that write data sets in the layouts in which they are published."""

import io
import json
from pathlib import Path

import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from tests.helpers.image_files import PIXELS, ROOT, save_images
from tests.helpers.samples import CLASSES

PETS = ("cat", "dog")
#: The class counts of one of the folders that `save_pets` writes.
TWO_OF_EACH_PET = {"cat": 2, "dog": 2}


def save_pets(*folders):
    """Write cat0.png, cat1.png, dog0.png and dog1.png to each folder below ROOT. In a folder, `{}` is the class."""
    for folder in folders:
        for pet in PETS:
            save_images(ROOT / folder.format(pet), f"{pet}0.png", f"{pet}1.png")
    return ROOT


def save_parquet_shard(path, labels):
    """Write the first images of PIXELS with these labels, as Hugging Face's `datasets` would."""
    images = []
    for pixels in PIXELS[: len(labels)]:
        content = io.BytesIO()
        Image.fromarray(pixels).save(content, "PNG")
        images.append({"bytes": content.getvalue(), "path": None})
    metadata = {"info": {"features": {"label": {"names": CLASSES, "_type": "ClassLabel"}}}}
    table = pa.table({"img": images, "label": labels}, metadata={"huggingface": json.dumps(metadata)})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path)
