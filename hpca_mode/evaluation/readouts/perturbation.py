"""A readout that learns without a gradient."""

import torch

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts.probe_data import Classifier, ProbeData
from hpca_mode.support.seeding import stream

#: Random directions that are tried for each batch.
_PROBES = 32


def perturbation(problem: ProbeData, settings: ReadoutSettings) -> Classifier:
    """A linear readout that learns without a gradient, by trying small changes ±ξ of its weights.

    Each class's unit compares its own squared error under the two, and moves by −η (E₊ − E₋) ξ / 2.
    """
    device, unit = problem.labels.device, problem.width**-0.5  # Rows of about unit length make η = 1 stable.
    weight, drawn = (
        torch.zeros(problem.width, problem.classes, device=device),
        stream(problem.seed, "probes", device=device),
    )
    for epoch in range(settings.epochs):
        order = torch.randperm(len(problem.labels), generator=stream(problem.seed, "order", "probes", epoch))
        for items in order.to(device).split(settings.batch_size):
            rows, tries = (
                problem.take(items).mul_(unit),
                torch.randn(problem.width, _PROBES, generator=drawn, device=device),
            )
            misses, shifts = (rows @ weight - problem.targets[0][items]).unsqueeze(1), (rows @ tries).unsqueeze(2)
            more, less = ((misses + sign * shifts).square().mean(0) / 2 for sign in (1, -1))
            weight.addmm_(tries, more - less, alpha=-(1 - epoch / settings.epochs) / (2 * _PROBES))
    return Classifier(lambda rows: problem.standard(rows) @ (weight * unit) + problem.targets[1])


def fit(features: Readouts, point: EvalSpec, readout: ReadoutSettings) -> Classifier:
    return perturbation(features.problem(point), readout)
