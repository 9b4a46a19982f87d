"""`python -m tools.growth FOLDER [SOURCE…]` measures the CPU time and peak memory of a first `hpca data`.

It writes 50,000 and 500,000 random images into FOLDER. They are only 4×4×3, so that the cost of each row shows.
"""

import json
import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from hpca_mode.bench.growth import IMAGE_COUNTS
from hpca_mode.bench.timing import watch_command
from hpca_mode.support.memory import MIB

#: The path of each kind of source, below the folder of one size.
SOURCES = {"folders": "images", "table": "labels.csv", "arrays": "arrays.npz"}


def _write_sources(root: Path, count: int) -> None:
    """Write the same images in each layout. None has a test split, so each is searched for duplicates."""
    images = np.random.default_rng(0).integers(256, size=(count, 4, 4, 3), dtype=np.uint8)
    patients = np.arange(count) // 4
    labels = patients % 10
    for label in range(10):
        (root / f"images/class{label}").mkdir(parents=True, exist_ok=True)

    lines = ["file,label,patient_id\n"]
    for index, image in enumerate(images):
        (root / f"images/class{labels[index]}/{index}.ppm").write_bytes(b"P6 4 4 255\n" + image.tobytes())
        lines.append(f"{index}.ppm,class{labels[index]},{patients[index]}\n")
    (root / "labels.csv").write_text("".join(lines))
    np.savez(root / "arrays.npz", x_train=images, y_train=labels)


def _count_child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _measure_reading(source: Path) -> dict[str, float]:
    before = _count_child_seconds()
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "hpca_mode", "data", str(source), "--channels=last"]
        _, peak_bytes = watch_command(command, env=os.environ | {"HPCA_CACHE": cache})
    return {"cpu_seconds": round(_count_child_seconds() - before, 1), "peak_mib": round(peak_bytes / MIB)}


def main(folder: str, *sources: str) -> None:
    """Print a line of JSON for each source and size."""
    for name in sources or SOURCES:
        for count in IMAGE_COUNTS:
            root = Path(folder, str(count))
            if not (root / "arrays.npz").exists():
                _write_sources(root, count)
            print(json.dumps({"source": name, "images": count} | _measure_reading(root / SOURCES[name])), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
