"""The `tsne` measure: a two-dimensional picture of a layer's features, by t-SNE of their principal components."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from torch import Tensor

from hpca_mode.evaluation.metrics.representation import live_unit_mask

_MAX_COMPONENTS = 50
_MAX_PERPLEXITY = 30


def measure(features: Tensor, labels: Tensor, seed: int) -> dict[str, np.ndarray]:
    """Return each image's two coordinates and its label.

    The result is empty if the features never vary, and for every seed but 0, since the report draws only that one.
    """
    if seed != 0 or not live_unit_mask(features).any():
        return {}
    centred = features - features.mean(0)
    scaled = (centred / centred.abs().max()).numpy()
    pca = PCA(n_components=min(_MAX_COMPONENTS, *scaled.shape), svd_solver="randomized", random_state=0)
    components = pca.fit_transform(scaled)
    num_images, num_components = components.shape
    tsne = TSNE(
        perplexity=min(_MAX_PERPLEXITY, (num_images - 1) / 3),
        init="pca" if num_components > 1 else "random",
        random_state=0,
    )
    coordinates = tsne.fit_transform(components)
    return {"x": coordinates[:, 0], "y": coordinates[:, 1], "label": labels.numpy()}
