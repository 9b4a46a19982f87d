"""Readouts for `cropped-longer` of search-record.yaml, on the validation split, as CSV.

    python results/studies/readouts_on_crops.py DATA [KEY=VALUE…]

The features of the crops take nearly all the time, so here every readout learns from the same ones, side by side.
Each scores what `hpca run` gives for it alone.
"""

import sys
from itertools import product
from pathlib import Path

import torch

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data import sources
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts.head import Head, rate_at, train_batch
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.runs.worker_context import selection
from hpca_mode.support.seeding import stream
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder

STUDY, CONDITION, SEED = Path(__file__).with_name("search-record.yaml"), "cropped-longer", 0
KEYS = "epochs", "rate"
CANDIDATES = list(product([6, 9], [7.5e-5, 1.5e-4]))


class Candidate:
    def __init__(self, settings: ReadoutSettings, features: Readouts) -> None:
        self.settings, self.head = settings, Head(settings, features.encoder.width, features.classes, SEED)
        self.optimizer = torch.optim.Adam(self.head.parameters(), settings.rate, fused=True)
        self.draws = stream(SEED, "candidate")

    def learn(self, rows: Rows, labels: torch.Tensor, epoch: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate_at(self.settings, epoch)
        seen, logits = self.head.last_inputs(rows, self.draws), torch.empty(len(labels), self.head.output.out_features)
        train_batch(self.head, self.optimizer, lambda items: seen, labels, labels, logits, len(labels))


def search(features: Readouts, base: ReadoutSettings) -> None:
    (source, inputs), scored = features.source(base), features.held_out
    held_out = features.encoder.embed(scored.split.take(scored.rows.numpy()))
    learning = [Candidate(base.model_copy(update=dict(zip(KEYS, one, strict=True))), features) for one in CANDIDATES]
    print(*KEYS, "accuracy", sep=",", flush=True)
    for epoch in range(max(one.settings.epochs for one in learning)):
        order, crops = inputs.epoch("readout", epoch), stream(SEED, "dropout", epoch)
        for step, items in enumerate(order.split(base.batch_size)):
            rows, labels = source(items, crops), inputs.labels_of(items)
            for candidate in learning:
                candidate.learn(rows, labels, epoch + step * base.batch_size / len(order))
        for ended in (one for one in learning if one.settings.epochs == epoch + 1):
            accuracy = features.accuracy(ended.head(held_out).argmax(1))
            print(*(getattr(ended.settings, key) for key in KEYS), f"{accuracy:.2f}", sep=",", flush=True)
        learning = [one for one in learning if one.settings.epochs > epoch + 1]


def main(data: str, *changes: str) -> None:
    prepare_process()
    plan = make_plan(Request(str(STUDY), "paper", data, [CONDITION], changes=list(changes), backend="builtin"))
    settings = plan.conditions[CONDITION]
    images = selection(sources.load(plan.source.place, None, plan.request.reading), settings.data)
    encoder, _ = learn_encoder(settings, images.train, SEED, Runtime())
    search(Readouts(encoder, images, SEED, Runtime()), settings.readout)


if __name__ == "__main__":
    main(*sys.argv[1:])
