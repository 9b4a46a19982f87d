"""How often the verdict is wrong, and how often it finds a real gain.

SoftHebb and its matched control are really trained, over some seeds. Their predictions are then a population whose
truth is known, and studies draw their seeds and their images from it, with replacement.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch

from hpca_mode.bench.measure import settings_of
from hpca_mode.config.study import USEFUL_GAIN
from hpca_mode.data import sources
from hpca_mode.data.dataset import Dataset
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts.ridge_readout import for_verdict
from hpca_mode.report.gains import Gain, Outcome, level, outcome
from hpca_mode.runs.request import located
from hpca_mode.support import console
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

#: A narrow network, with a rate at which both of its layers learn.
NETWORK = {
    "network.channels": [16, 64],
    "hebbian.rate": 0.08,
    "data.order": "content",
    "data.split": "validation",
    "data.train_images": 4000,
    "data.test_images": 5000,
}
TRAINED_SEEDS, STUDIES = 20, 2000
IMAGES = 30, 2000
#: The seeds that a study begins with, and whether it then follows the report's advice.
PLANS = {"10": (10, False), "3, then as advised": (3, True)}


@dataclass(frozen=True)
class Population:
    labels: np.ndarray
    #: Seeds × images: the predicted classes.
    rule: np.ndarray
    control: np.ndarray

    @property
    def gain(self) -> float:
        differences = (self.rule == self.labels).astype(np.int8) - (self.control == self.labels)
        return Gain.of_hits(differences, self.labels, np.arange(len(self.labels))).mean


def _nine_to_one(data: Dataset) -> Dataset:
    """The first tenth of the classes against the rest."""
    train, test = (
        replace(split, labels=(split.labels < len(data.classes) / 10).astype(np.int64))
        for split in (data.train.labelled(), data.test)
    )
    return Dataset(data.name, ("common", "rare"), train, test)


def populations(source: str, device: torch.device, seeds: int, network: dict[str, Any]) -> dict[str, Population]:
    settings, machine = settings_of(network), Runtime(device=str(device))
    data = sources.load(located(source)).select(settings.data)
    tasks = {"balanced": data, "9:1": _nine_to_one(data)}
    predictions: dict[str, list[np.ndarray]] = {name: [] for name in tasks}
    with console.task("Seeds", seeds) as advance:
        for seed in range(seeds):
            rule, control = (
                Trainer(settings.as_control(kind), data.train, seed, machine) for kind in (None, "matched")
            )
            rule.run()
            control.run(matched=rule.encoder.learner.unit_lengths())
            for (name, task), trainer in product(tasks.items(), (rule, control)):
                readouts = Readouts(trainer.encoder, task, seed, machine)
                with readouts.stores:
                    predictions[name].append(for_verdict(readouts, None).predictions.cpu().numpy())
            advance(1)
    return {
        name: Population(tasks[name].test.labels, np.array(found[::2]), np.array(found[1::2]))
        for name, found in predictions.items()
    }


def judge(draw: Callable[[int], np.ndarray], labels: np.ndarray, seeds: int, follows_advice: bool) -> Outcome:
    """One study. `draw` gives the rule's hits less the control's, for that many more seeds."""
    differences = draw(seeds)
    while True:
        gain = Gain.of_hits(differences, labels, np.arange(len(labels)))
        found = outcome(gain.interval(level(gain.n, 1)), USEFUL_GAIN)
        if found != "undecided" or not follows_advice or not (needed := gain.seeds_needed(USEFUL_GAIN, 1)):
            return found
        differences = np.concatenate([differences, draw(needed - gain.n)])


def _study(population: Population, case: str, images: int, plan: str, random: np.random.Generator) -> Outcome:
    classes = [np.flatnonzero(population.labels == label) for label in np.unique(population.labels)]
    chosen = np.concatenate(
        [random.choice(members, max(1, round(images * len(members) / len(population.labels)))) for members in classes]
    )
    labels = population.labels[chosen]
    if case == "random labels":
        chosen = random.choice(len(population.labels), len(labels))
    rule, control = population.rule[:, chosen] == labels, population.control[:, chosen] == labels

    def draw(count: int) -> np.ndarray:
        seeds, others = random.choice(len(rule), (2, count))
        if case == "equal networks":
            return control[seeds].astype(np.int8) - control[others]
        return rule[seeds].astype(np.int8) - control[seeds]

    return judge(draw, labels, *PLANS[plan])


def error_rates(found: dict[str, Population], studies: int) -> list[dict[str, Any]]:
    """A row for each kind of study, with the shares of its outcomes."""
    rows, random, kinds = [], np.random.default_rng(0), list(product(found, IMAGES, PLANS))
    with console.task("Studies", len(kinds)) as advance:
        for classes, images, plan in kinds:
            equal, relabelled, real = (
                np.array([_study(found[classes], case, images, plan, random) for _ in range(studies)])
                for case in ("equal networks", "random labels", "real")
            )
            rows.append(
                {
                    "classes": classes,
                    "images": images,
                    "seeds": plan,
                    "false_with_equal_networks": float(np.isin(equal, ("learns", "harms")).mean()),
                    "false_with_random_labels": float(np.isin(relabelled, ("learns", "harms")).mean()),
                    "real_gain": found[classes].gain,
                    "power": float(np.mean(real == "learns")),
                    "real_gain_denied": float(np.isin(real, ("no-gain", "harms")).mean()),
                }
            )
            advance(1)
    return rows


def measure(source: str, device: torch.device) -> dict[str, Any]:
    rows = error_rates(populations(source, device, TRAINED_SEEDS, NETWORK), STUDIES)
    return {
        "data": sources.load(located(source)).name,
        "trained_seeds": TRAINED_SEEDS,
        "studies": STUDIES,
        "rows": rows,
    }
