"""`python -m tools.growth FOLDER [SOURCE…]`: CPU seconds and peak anonymous memory of a first `hpca data`.

It writes 50,000 and 500,000 random images of 4×4×3 into FOLDER. They are tiny, so that the cost of each row shows.
"""

import json
import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from hpca_mode.bench.growth import COUNTS, watched

SOURCES = {"folders": "images", "table": "labels.csv", "arrays": "arrays.npz"}


def write(root: Path, count: int) -> None:
    """No source has a test split, so each is searched for copies. The table has four images of each subject."""
    images = np.random.default_rng(0).integers(256, size=(count, 4, 4, 3), dtype=np.uint8)
    labels = np.arange(count) // 4 % 10
    for folder in range(10):
        (root / f"images/class{folder}").mkdir(parents=True, exist_ok=True)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"{root}/images/class{label}/{number}.ppm").write_bytes(b"P6 4 4 255\n" + image.tobytes())
    rows = (f"{number}.ppm,class{label},{number // 4}\n" for number, label in enumerate(labels))
    (root / "labels.csv").write_text("file,label,patient_id\n" + "".join(rows))
    np.savez(root / "arrays.npz", x_train=images, y_train=labels)


def measure(source: Path) -> dict[str, float]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "hpca_mode", "data", str(source), "--channels=last"]
        _, peak = watched(command, env=os.environ | {"HPCA_CACHE": cache})
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"cpu_seconds": round(seconds, 1), "peak_mib": round(peak / 2**20)}


if __name__ == "__main__":
    for name in sys.argv[2:] or SOURCES:
        for count in COUNTS:
            if not ((root := Path(sys.argv[1], str(count))) / "arrays.npz").exists():
                write(root, count)
            print(json.dumps({"source": name, "images": count} | measure(root / SOURCES[name])), flush=True)
