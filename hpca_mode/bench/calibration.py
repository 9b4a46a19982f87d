"""Measures how often the verdict is wrong, and how often it finds a real gain.

SoftHebb and its matched control are trained with a number of seeds. Their predictions then form a pool in which the
true gain is known. Each simulated study draws its seeds and its images from that pool, with replacement.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from hpca_mode.bench.inputs import make_settings
from hpca_mode.config.study import USEFUL_GAIN
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.sources import load_dataset
from hpca_mode.data.split import Split
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.ridge_readout import fit_verdict_readout
from hpca_mode.report.gains import Gain, Outcome, classify_interval, significance_level
from hpca_mode.runs.request import locate_source
from hpca_mode.support import console
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer


class SeedPolicy(NamedTuple):
    """How a simulated study chooses its number of seeds."""

    initial_seeds: int
    #: Whether it adds the seeds that the report advises, for as long as the verdict is `undecided`.
    follows_advice: bool


#: A narrow network, with a learning rate at which both of its layers learn.
NETWORK = {
    "network.channels": [16, 64],
    "hebbian.rate": 0.08,
    "data.order": "content",
    "data.split": "validation",
    "data.train_images": 4000,
    "data.test_images": 5000,
}
TRAINED_SEEDS = 20
STUDIES = 2000
SCORED_IMAGES = (30, 2000)
POLICIES = {"10": SeedPolicy(10, follows_advice=False), "3, then as advised": SeedPolicy(3, follows_advice=True)}


@dataclass(frozen=True)
class PredictionPool:
    """The images' labels, and the classes that the rule and its control predicted, as seeds×images."""

    labels: np.ndarray
    rule: np.ndarray
    control: np.ndarray

    @property
    def gain(self) -> float:
        """The true gain of the rule over its control, in points of balanced accuracy."""
        differences = (self.rule == self.labels).astype(np.int8) - (self.control == self.labels)
        return Gain.from_hits(differences, self.labels, np.arange(len(self.labels))).mean


def _make_imbalanced(data: Dataset) -> Dataset:
    """Return the task of telling the first tenth of the classes from the rest."""

    def relabel(split: Split) -> Split:
        is_rare = split.labels < len(data.classes) / 10
        return replace(split, labels=is_rare.astype(np.int64))

    return Dataset(data.name, ("common", "rare"), relabel(data.train.labelled()), relabel(data.test))


def _predict(trainer: Trainer, task: Dataset, seed: int, runtime: Runtime) -> np.ndarray:
    with Evaluator(trainer.encoder, task, seed, runtime) as evaluator:
        return fit_verdict_readout(evaluator, None).predictions.cpu().numpy()


def train_pools(
    dataset: Dataset, device: torch.device, seeds: int, network: dict[str, Any]
) -> dict[str, PredictionPool]:
    """Train the rule and its control, and return their predictions for a balanced task and an imbalanced one."""
    settings = make_settings(network)
    runtime = Runtime(device=str(device))
    data = dataset.select(settings.data)
    tasks = {"balanced": data, "9:1": _make_imbalanced(data)}
    rule_predictions: dict[str, list[np.ndarray]] = {name: [] for name in tasks}
    control_predictions: dict[str, list[np.ndarray]] = {name: [] for name in tasks}

    with console.task("Seeds", seeds) as advance:
        for seed in range(seeds):
            rule = Trainer(settings, data.train, seed, runtime)
            rule.run()
            control = Trainer(settings.as_control("matched"), data.train, seed, runtime)
            control.run(matched_lengths=rule.encoder.learner.unit_lengths())
            for name, task in tasks.items():
                rule_predictions[name].append(_predict(rule, task, seed, runtime))
                control_predictions[name].append(_predict(control, task, seed, runtime))
            advance(1)

    return {
        name: PredictionPool(task.test.labels, np.array(rule_predictions[name]), np.array(control_predictions[name]))
        for name, task in tasks.items()
    }


def decide_verdict(draw_seeds: Callable[[int], np.ndarray], labels: np.ndarray, policy: SeedPolicy) -> Outcome:
    """Return the verdict of one study.

    `draw_seeds(count)` returns a count×images array for that many more seeds. An entry is 1 where only the rule is
    right, −1 where only its control is right, and otherwise 0.
    """
    differences = draw_seeds(policy.initial_seeds)
    while True:
        gain = Gain.from_hits(differences, labels, np.arange(len(labels)))
        verdict = classify_interval(gain.interval(significance_level(gain.n, 1)), USEFUL_GAIN)
        if verdict != "undecided" or not policy.follows_advice:
            return verdict
        advised_seeds = gain.seeds_needed(USEFUL_GAIN, 1)
        if not advised_seeds:
            return verdict
        differences = np.concatenate([differences, draw_seeds(advised_seeds - gain.n)])


def _draw_stratified(labels: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    samples = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        class_count = max(1, round(count * len(members) / len(labels)))
        samples.append(generator.choice(members, class_count))
    return np.concatenate(samples)


def _simulate_study(
    pool: PredictionPool, case: str, images: int, policy: SeedPolicy, generator: np.random.Generator
) -> Outcome:
    indices = _draw_stratified(pool.labels, images, generator)
    labels = pool.labels[indices]
    if case == "random labels":
        indices = generator.choice(len(pool.labels), len(labels))
    rule_is_right = pool.rule[:, indices] == labels
    control_is_right = pool.control[:, indices] == labels

    def draw_seeds(count: int) -> np.ndarray:
        seeds, other_seeds = generator.choice(len(rule_is_right), (2, count))
        if case == "equal networks":
            return control_is_right[seeds].astype(np.int8) - control_is_right[other_seeds]
        return rule_is_right[seeds].astype(np.int8) - control_is_right[seeds]

    return decide_verdict(draw_seeds, labels, policy)


def estimate_error_rates(pools: dict[str, PredictionPool], studies: int) -> list[dict[str, Any]]:
    """Return a row for each design of study, with the shares of its verdicts that are false and that find the gain."""
    generator = np.random.default_rng(0)
    designs = list(product(pools, SCORED_IMAGES, POLICIES))
    rows = []
    with console.task("Studies", len(designs)) as advance:
        for task, images, policy in designs:
            verdicts = {}
            for case in ("equal networks", "random labels", "real"):
                verdicts[case] = np.array(
                    [_simulate_study(pools[task], case, images, POLICIES[policy], generator) for _ in range(studies)]
                )
            rows.append(
                {
                    "classes": task,
                    "images": images,
                    "seeds": policy,
                    "false_with_equal_networks": float(np.isin(verdicts["equal networks"], ("learns", "harms")).mean()),
                    "false_with_random_labels": float(np.isin(verdicts["random labels"], ("learns", "harms")).mean()),
                    "real_gain": pools[task].gain,
                    "power": float(np.mean(verdicts["real"] == "learns")),
                    "real_gain_denied": float(np.isin(verdicts["real"], ("no-gain", "harms")).mean()),
                }
            )
            advance(1)
    return rows


def benchmark_verdicts(source: str, device: torch.device) -> dict[str, Any]:
    """Measure the verdict's error rates on the data set that a name or a path gives."""
    dataset = load_dataset(locate_source(source))
    pools = train_pools(dataset, device, TRAINED_SEEDS, NETWORK)
    return {
        "data": dataset.name,
        "trained_seeds": TRAINED_SEEDS,
        "studies": STUDIES,
        "rows": estimate_error_rates(pools, STUDIES),
    }
