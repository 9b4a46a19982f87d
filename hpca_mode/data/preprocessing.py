"""The shared preprocessing: fitted once, on training images only, and saved with the model."""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Split
from hpca_mode.errors import HpcaError
from hpca_mode.fastpaths.products import product

ZCA_LIMIT = 32768


def unit_range(images: Tensor) -> Tensor:
    """Pixels on 0–1, from uint8 or from floats that already are."""
    return images / 255 if images.dtype == torch.uint8 else images.float()


def unit_length(rows: Tensor) -> Tensor:
    return rows / (torch.linalg.vector_norm(rows, dim=1, keepdim=True) + 1e-8)


def moments(chunks: Iterable[Tensor]) -> tuple[Tensor, Tensor, int]:
    """Column means and summed squared deviations. Taken about the first row: a constant gives exactly 0."""
    count, sums, squares, origin = 0, torch.zeros(()), torch.zeros(()), torch.zeros(())
    for chunk in chunks:
        if not chunk.is_cuda:
            chunk = chunk.cpu()  # Not every accelerator has float64.
        if not count:
            origin = chunk[0].double()
        shifted = chunk.double() - origin
        count, sums, squares = count + len(chunk), sums + shifted.sum(0), squares + shifted.square().sum(0)
    return (origin + sums / count).cpu(), (squares - sums.square() / count).clamp_min(0).cpu(), count


def _rows(images: Split) -> Iterator[Tensor]:
    for chunk in images.chunks():
        yield unit_range(torch.from_numpy(chunk)).flatten(1)


class Preprocessing(nn.Module):
    """Pixels/255 alone. Subclasses add a fitted map of the flattened image."""

    def fit(self, images: Split) -> None:
        pass

    def transform(self, rows: Tensor) -> Tensor:
        return rows

    def forward(self, images: Tensor) -> Tensor:
        return self.transform(unit_range(images).flatten(1)).view(images.shape)


class Common(Preprocessing):
    """Standardise each image, then each pixel, then bring each image to unit length."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    @staticmethod
    def _per_image(rows: Tensor) -> Tensor:
        rows = rows - rows[:, :1]  # A flat image then centres to exactly 0, not to rounding error.
        rows -= rows.mean(1, keepdim=True)
        return rows / (rows.square().mean(1, keepdim=True) + 1e-8).sqrt()

    def fit(self, images: Split) -> None:
        mean, squares, count = moments(self._per_image(rows) for rows in _rows(images))
        self.mean, self.scale = mean.float(), (squares / count + 1e-5).sqrt().float()

    def transform(self, rows: Tensor) -> Tensor:
        return unit_length((self._per_image(rows) - self.mean) / self.scale)


class Zca(Preprocessing):
    """x′ E (Λ + δ)^−½ Eᵀ, where x′ = (x − mean)/(sd + ε) has covariance E Λ Eᵀ, and δ ≥ ε is `damping`'s."""

    mean: Tensor
    scale: Tensor
    matrix: Tensor

    def __init__(self, size: int, epsilon: float, images_a_direction: float) -> None:
        super().__init__()
        check_zca_size(size)
        self.epsilon, self.images_a_direction = epsilon, images_a_direction
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("matrix", torch.empty(size, size))

    def fit(self, images: Split) -> None:
        mean, squares, count = moments(_rows(images))
        scale = (squares / max(count - 1, 1)).sqrt() + self.epsilon
        directions = count / self.images_a_direction if self.images_a_direction else math.inf
        if directions < len(mean):
            # A pixel that none of a few images lights may be lit in the next. One such image would give it this SD.
            scale.clamp_min_(count**-0.5)
        self.mean, self.scale = mean.float(), scale.float()
        chunks = ((rows - mean) / scale for rows in _rows(images))
        self.matrix = zca_matrix(chunks, count, len(mean), self.epsilon, directions)

    def transform(self, rows: Tensor) -> Tensor:
        return product((rows - self.mean) / self.scale, self.matrix)


def damping(variances: Tensor, epsilon: float, directions: float) -> float:
    """The least δ ≥ ε at which Σ λ/(λ + δ), the number of directions that are whitened, is at most `directions`.

    Whitening magnifies the directions in which the fitted images happen to vary little, and other images vary more
    there. With about as many directions as images, new images come out many times as large as the fitted ones.
    """

    def excess(delta: float) -> float:
        return float((variances / (variances + delta)).sum()) - directions

    if excess(epsilon) <= 0:
        return epsilon
    from scipy.optimize import brentq  # Slow to import, and every trial and saved model loads this file.

    return float(brentq(excess, epsilon, float(variances.sum()) / directions))


def zca_matrix(chunks: Iterable[Tensor], count: int, size: int, epsilon: float, directions: float) -> Tensor:
    """E (Λ + δ)^−½ Eᵀ for `count` centred float64 rows of `size` values."""
    degrees = max(count - 1, 1)
    if count < size:
        # The rows span fewer directions than there are pixels (STL-10): all the others get δ^−½, and the
        # spanned ones follow from the small Gram matrix.
        rows = torch.cat(list(chunks)).div_(degrees**0.5)
        values, vectors = torch.linalg.eigh(rows @ rows.T)
        delta = damping(values.clamp_min_(0), epsilon, directions)
        root, floor = (values + delta).sqrt(), delta**0.5
        # ((λ + δ)^−½ − δ^−½)/λ, in a form that holds at λ = 0.
        basis = ((vectors / (root * floor * (root + floor)).sqrt()).T @ rows).float()
        matrix = (basis.T @ basis).neg_()
        matrix.diagonal().add_(1 / floor)
        return matrix
    covariance = torch.zeros(())
    for rows in chunks:
        covariance = covariance + rows.T @ rows
    values, vectors = torch.linalg.eigh(covariance / degrees)
    delta = damping(values.clamp_min_(0), epsilon, directions)
    return (vectors * (values + delta).rsqrt() @ vectors.T).float()


def check_zca_size(size: int) -> None:
    if size > ZCA_LIMIT:
        raise HpcaError(
            f"ZCA of images with {size:,} values needs a {8 * size**2 / 1e9:.0f} GB matrix, and the limit is "
            f"{ZCA_LIMIT:,} values; use --image-size 96 or less, or --set preprocessing=common"
        )


def make_preprocessing(settings: Settings, size: int) -> Preprocessing:
    if settings.preprocessing == "zca":
        return Zca(size, settings.zca_epsilon, settings.zca_images)
    return Common(size) if settings.preprocessing == "common" else Preprocessing()


_last_fitted: dict[tuple[object, ...], Preprocessing] = {}


def fit_preprocessing(settings: Settings, train: Split) -> Preprocessing:
    """On the training images that the trial uses. Consecutive trials on the same images get copies of one fit."""
    if settings.preprocessing == "none":
        return Preprocessing()
    used = train.labelled() if settings.learning_images == "labelled" else train
    key = used.digest, settings.preprocessing, settings.zca_epsilon, settings.zca_images
    if key not in _last_fitted:
        if any(digest != used.digest for digest, *_ in _last_fitted):
            _last_fitted.clear()
        preprocessing = make_preprocessing(settings, used.pixels)
        preprocessing.fit(used)
        _last_fitted[key] = preprocessing
    fitted = _last_fitted[key]
    # The copy shares the tensors, which nothing changes, until it is moved to another device.
    return deepcopy(fitted, {id(tensor): tensor for tensor in fitted.buffers()})
