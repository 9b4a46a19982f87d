"""What is noted while a learner learns. It is plain data, so that a checkpoint holds it."""

import math
from dataclasses import dataclass, field

from hpca_mode.layers.interface import Reported

#: About how many points a curve has, for each group of layers that learn together.
CURVE_POINTS = 40
#: Each class's recall in percent, or None for a class without scored images.
Recalls = list[float | None]


@dataclass
class Progress:
    #: Counted again in every pass, and for every group of layers.
    images: int = 0
    #: None if the learner's steps could not be counted.
    operations: int | None = 0
    #: Of the tensors that one stage makes, up to the end of its first step.
    peak_bytes: int = 0
    #: Name → (the images seen, the mean of what the learner reported since the point before).
    curves: dict[str, list[tuple[int, float | None]]] = field(default_factory=dict)
    #: Under `hebbian.order: by-class`: (the class whose turn has ended, the recalls then).
    by_class: list[tuple[int, Recalls]] = field(default_factory=list)

    def add_point(self, images: int, reports: list[Reported]) -> None:
        for name in dict.fromkeys(name for report in reports for name in report):
            values = [float(report[name]) for report in reports if name in report]
            mean = sum(values) / len(values)
            self.curves.setdefault(name, []).append((images, float(f"{mean:.5g}") if math.isfinite(mean) else None))
