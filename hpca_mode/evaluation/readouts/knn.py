"""The `knn` readout: a weighted vote of the k nearest labelled images."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.support.memory import limit_batch_size

#: A neighbour's vote has the weight exp(cosine / temperature).
_TEMPERATURE = 0.07
#: The number of labelled images that are compared with the queries at once.
_BATCH_SIZE = 1024


def fit(evaluator: Evaluator, spec: EvalSpec, settings: ReadoutSettings) -> Classifier:
    """Fit the readout for one measurement."""
    return fit_knn(evaluator.probe_data(spec), spec.neighbours)


def fit_knn(data: ProbeData, num_neighbours: int) -> Classifier:
    """Return a classifier in which the labelled images with the highest cosine similarity to a query vote."""

    def scores(features: Tensor) -> Tensor:
        queries = normalize(data.standardise_(features))
        cosines, labels = _find_neighbours(data, queries, num_neighbours)
        vote_weights = (cosines / _TEMPERATURE).exp().unsqueeze(2)
        return (one_hot(labels, data.num_classes) * vote_weights).sum(1)

    return Classifier(scores)


def _find_neighbours(data: ProbeData, queries: Tensor, num_neighbours: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and the labels of the nearest neighbours of N unit vectors, both as N×k.

    The labelled images are read batch by batch, and only the k best so far are kept.
    """
    num_queries = len(queries)
    best_cosines = queries.new_empty(num_queries, 0)
    best_labels = data.labels.new_empty(num_queries, 0)
    for items in data.all_items.split(limit_batch_size(_BATCH_SIZE, data.num_features)):
        cosines = torch.cat([best_cosines, queries @ normalize(data.train_features(items)).T], 1)
        labels = torch.cat([best_labels, data.labels[items].expand(num_queries, -1)], 1)
        best_cosines, columns = cosines.topk(min(num_neighbours, cosines.shape[1]))
        best_labels = labels.gather(1, columns)
    return best_cosines, best_labels
