"""Scores several readouts for `cropped-longer` of search-record.yaml on the validation split, and prints CSV.

    python results/studies/readouts_on_crops.py DATA [KEY=VALUE…]

Computing the features of the crops takes nearly all the time, so here all the readouts learn from the same ones.
Each scores what `hpca run` gives for it alone.
"""

import sys
from itertools import product
from pathlib import Path

import torch

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.evaluation.readouts.head_training import train_batch
from hpca_mode.evaluation.readouts.schedules import learning_rate
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support.seeding import make_generator
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder

STUDY = Path(__file__).with_name("search-record.yaml")
CONDITION = "cropped-longer"
SEED = 0
EPOCHS = (6, 9)
RATES = (7.5e-5, 1.5e-4)


class Candidate:
    """One readout with its optimiser."""

    def __init__(self, settings: ReadoutSettings, evaluator: Evaluator) -> None:
        self.settings = settings
        self.head = ReadoutHead(settings, evaluator.encoder.num_features, evaluator.num_classes, SEED)
        self.optimizer = torch.optim.Adam(self.head.parameters(), settings.rate, fused=True)
        self.generator = make_generator(SEED, "candidate")

    def train_step(self, features: LazyRows, labels: torch.Tensor, epoch: float) -> None:
        """Take one step on a batch of features, at the learning rate of this fractional epoch."""
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.settings, epoch)
        inputs = self.head.output_layer_input(features, self.generator)
        logits = torch.empty(len(labels), self.head.output.out_features)
        train_batch(self.head, self.optimizer, lambda items: inputs, labels, labels, logits, len(labels))


def search(evaluator: Evaluator, base: ReadoutSettings) -> None:
    """Train the candidates side by side, and print each one's accuracy after its last epoch."""
    compute_features, loader = evaluator.feature_source(base)
    scored = evaluator.test_loader
    scored_features = evaluator.encoder.embed(scored.split.take(scored.rows.numpy()))
    candidates = [
        Candidate(base.model_copy(update={"epochs": epochs, "rate": rate}), evaluator)
        for epochs, rate in product(EPOCHS, RATES)
    ]

    print("epochs,rate,accuracy", flush=True)
    for epoch in range(max(EPOCHS)):
        active = [candidate for candidate in candidates if epoch < candidate.settings.epochs]
        order = loader.epoch_order("readout", epoch)
        crop_generator = make_generator(SEED, "dropout", epoch)
        for step, items in enumerate(order.split(base.batch_size)):
            features = compute_features(items, crop_generator)
            for candidate in active:
                candidate.train_step(features, loader.get_labels(items), epoch + step * base.batch_size / len(order))
        for candidate in active:
            if candidate.settings.epochs == epoch + 1:
                accuracy = evaluator.test_accuracy(candidate.head(scored_features).argmax(1))
                print(f"{candidate.settings.epochs},{candidate.settings.rate},{accuracy:.2f}", flush=True)


def main(source: str, *changes: str) -> None:
    """Learn the condition's features, and search for its readout."""
    prepare_process()
    plan = make_plan(Request(str(STUDY), "paper", source, [CONDITION], changes=list(changes), backend="builtin"))
    settings = plan.conditions[CONDITION]
    data = plan.data.select(settings.data)
    encoder, _ = learn_encoder(settings, data.train, SEED, Runtime())
    with Evaluator(encoder, data, SEED, Runtime()) as evaluator:
        search(evaluator, settings.readout)


if __name__ == "__main__":
    main(*sys.argv[1:])
