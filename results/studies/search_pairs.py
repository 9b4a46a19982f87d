"""Scores conditions of search-pairs.yaml on the validation split, and prints a row of CSV for each.

    python results/studies/search_pairs.py DATA CONDITION…

It gives what `hpca run` gives, in less time. It fits no ridge for a verdict, and conditions that differ only in
their readout train side by side, so that each batch is expanded once for all.
"""

import sys
import time
from itertools import groupby
from pathlib import Path

from hpca_mode.fastpaths.process import prepare_process

prepare_process()

import torch  # noqa: E402

from hpca_mode.config.settings import ReadoutSettings  # noqa: E402
from hpca_mode.evaluation.evaluator import Evaluator  # noqa: E402
from hpca_mode.evaluation.readouts.head import ReadoutHead  # noqa: E402
from hpca_mode.evaluation.readouts.head_training import train_batch  # noqa: E402
from hpca_mode.evaluation.readouts.schedules import learning_rate  # noqa: E402
from hpca_mode.fastpaths.rows import LazyRows  # noqa: E402
from hpca_mode.runs.plan import make_plan  # noqa: E402
from hpca_mode.runs.request import Request  # noqa: E402
from hpca_mode.support.seeding import make_generator  # noqa: E402
from hpca_mode.training.runtime import Runtime  # noqa: E402
from hpca_mode.training.trainer import learn_encoder  # noqa: E402

STUDY = Path(__file__).with_name("search-pairs.yaml")
SEED = 0


class Candidate:
    """One readout with its optimiser. Its dropout must be 0 or 0.5, since any other would overwrite the features."""

    def __init__(self, settings: ReadoutSettings, evaluator: Evaluator) -> None:
        self.settings = settings
        self.head = ReadoutHead(settings, evaluator.encoder.num_features, evaluator.num_classes, SEED)
        self.generator = make_generator(SEED, "candidate")
        self.optimizer = torch.optim.Adam(self.head.parameters(), settings.rate, fused=True)

    def train_step(self, features: LazyRows, labels: torch.Tensor, epoch: float) -> None:
        """Take one step on a batch of features, at the learning rate of this fractional epoch."""
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.settings, epoch)
        logits = torch.empty(len(labels), self.head.output.out_features)
        rows = self.head.output_layer_input(features, self.generator)
        train_batch(self.head, self.optimizer, lambda items: rows, labels, labels, logits, len(labels))

    @torch.no_grad()
    def score(self, evaluator: Evaluator) -> float:
        """Return the accuracy on the validation images."""
        store = evaluator.features.test.store(None)
        batches = torch.arange(evaluator.test_loader.num_items).split(self.settings.batch_size)
        return evaluator.test_accuracy(torch.cat([self.head(store.lazy_rows(items)).argmax(1) for items in batches]))


def train_side_by_side(evaluator: Evaluator, candidates: list[Candidate]) -> None:
    """Train readouts that have the same batch size."""
    batch_size = candidates[0].settings.batch_size
    read_features, loader = evaluator.feature_source(candidates[0].settings)
    for epoch in range(max(candidate.settings.epochs for candidate in candidates)):
        active = [candidate for candidate in candidates if epoch < candidate.settings.epochs]
        order = loader.epoch_order("readout", epoch)
        crop_generator = make_generator(SEED, "dropout", epoch)
        for step, items in enumerate(order.split(batch_size)):
            features = read_features(items, crop_generator)
            for candidate in active:
                candidate.train_step(features, loader.get_labels(items), epoch + step * batch_size / len(order))


def main(source: str, *names: str) -> None:
    """Score the conditions. Neighbours in the list that have the same features share them."""
    plan = make_plan(Request(str(STUDY), "paper", source, list(names), backend="builtin"))
    for _, group in groupby(names, key=lambda name: plan.conditions[name].feature_settings()):
        conditions = {name: plan.conditions[name] for name in group}
        settings = next(iter(conditions.values()))
        data = plan.data.select(settings.data)
        start = time.process_time()
        encoder, _ = learn_encoder(settings, data.train, SEED, Runtime())
        with Evaluator(encoder, data, SEED, Runtime()) as evaluator:
            candidates = {name: Candidate(condition.readout, evaluator) for name, condition in conditions.items()}
            train_side_by_side(evaluator, list(candidates.values()))
            for name, candidate in candidates.items():
                print(f"{name},{encoder.num_features},{candidate.score(evaluator):.2f}", flush=True)
            print(f"{time.process_time() - start:.0f} s, {evaluator.feature_seconds:.0f} on features", file=sys.stderr)
        del evaluator  # Its features must be freed before the next are computed.


if __name__ == "__main__":
    main(*sys.argv[1:])
