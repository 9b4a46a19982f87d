"""The nearest labelled images vote."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts.probe_data import Classifier, ProbeData

#: A neighbour's vote is exp(cosine / this).
_VOTE_TEMPERATURE = 0.07


def nearest(problem: ProbeData, neighbours: int) -> Classifier:
    """A weighted vote of the labelled images with the largest cosines."""

    def scores(features: Tensor) -> Tensor:
        rows = normalize(problem.standard(features))
        cosines, labels = rows[:, :0], problem.labels[:0].expand(len(rows), 0)
        for part in problem.rows(problem.items):
            cosines = torch.cat([cosines, rows @ normalize(problem.take(part)).T], 1)
            cosines, kept = cosines.topk(min(neighbours, cosines.shape[1]))
            labels = torch.cat([labels, problem.labels[part].expand(len(rows), -1)], 1).gather(1, kept)
        votes = one_hot(labels, problem.classes) * (cosines / _VOTE_TEMPERATURE).exp().unsqueeze(2)
        return votes.sum(1)

    return Classifier(scores)


def fit(features: Readouts, point: EvalSpec, readout: ReadoutSettings) -> Classifier:
    return nearest(features.problem(point), point.neighbours)
