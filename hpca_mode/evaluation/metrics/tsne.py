"""The features in two dimensions, by t-SNE of their leading principal components. It is a picture, of seed 0 alone."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from torch import Tensor

from hpca_mode.evaluation.metrics.representation import live_units

_COMPONENTS, _PERPLEXITY = 50, 30


def measure(features: Tensor, labels: Tensor, seed: int) -> dict[str, np.ndarray]:
    if seed != 0 or not live_units(features).any():
        return {}
    centred = features - features.mean(0)
    rows = (centred / centred.abs().max()).numpy()
    rows = PCA(min(_COMPONENTS, *rows.shape), svd_solver="randomized", random_state=0).fit_transform(rows)
    start = "pca" if rows.shape[1] > 1 else "random"
    places = TSNE(perplexity=min(_PERPLEXITY, (len(rows) - 1) / 3), init=start, random_state=0).fit_transform(rows)
    return {"x": places[:, 0], "y": places[:, 1], "label": labels.numpy()}
