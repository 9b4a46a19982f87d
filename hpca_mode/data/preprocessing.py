"""The preprocessing of images, which is fitted once, on training images only, and is saved with the model."""

import math
from collections.abc import Iterable, Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn

from hpca_mode.data.split import Split
from hpca_mode.errors import HpcaError
from hpca_mode.fastpaths.products import matmul

#: The most values per image that ZCA accepts. Its matrix has this many rows and columns.
MAX_ZCA_SIZE = 32768


def to_unit_range(images: Tensor) -> Tensor:
    """Return float32 pixels in the range 0–1, from uint8 or from floats that are already in that range."""
    return images / 255 if images.dtype == torch.uint8 else images.float()


def to_unit_length(rows: Tensor) -> Tensor:
    """Divide each row of a matrix by its Euclidean norm. A row of zeros stays zero."""
    return rows / (torch.linalg.vector_norm(rows, dim=1, keepdim=True) + 1e-8)


def compute_moments(chunks: Iterable[Tensor]) -> tuple[Tensor, Tensor, int]:
    """Return the column means, the columns' summed squared deviations, and the row count of a matrix in chunks.

    The two tensors are float64, on the CPU. The sums are taken relative to the first row, so that a constant column
    has a deviation of exactly 0.
    """
    count = 0
    sums = torch.zeros(())
    squares = torch.zeros(())
    origin = torch.zeros(())
    for chunk in chunks:
        if not chunk.is_cuda:
            chunk = chunk.cpu()  # Not every accelerator has float64.
        if not count:
            origin = chunk[0].double()
        shifted = chunk.double() - origin
        count += len(chunk)
        sums = sums + shifted.sum(0)
        squares = squares + shifted.square().sum(0)
    mean = origin + sums / count
    squared_deviations = (squares - sums.square() / count).clamp_min(0)
    return mean.cpu(), squared_deviations.cpu(), count


def _flattened_chunks(images: Split) -> Iterator[Tensor]:
    for chunk in images.chunks():
        yield to_unit_range(torch.from_numpy(chunk)).flatten(1)


class Preprocessing(nn.Module):
    """The preprocessing `none`, which only brings B×C×H×W images to the range 0–1.

    A subclass adds a transform of the flattened images, and fits it in `fit`.
    """

    def fit(self, images: Split) -> None:
        """Estimate the transform's statistics from the training images."""

    def transform(self, rows: Tensor) -> Tensor:
        """Transform flattened images, B×(C·H·W), whose pixels are in the range 0–1."""
        return rows

    def forward(self, images: Tensor) -> Tensor:
        return self.transform(to_unit_range(images).flatten(1)).view(images.shape)


class CommonPreprocessing(Preprocessing):
    """The preprocessing `common`: standardise each image, then each pixel, then bring each image to unit length."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    @staticmethod
    def _standardise_each_image(rows: Tensor) -> Tensor:
        rows = rows - rows[:, :1]  # A flat image then centres to exactly 0, not to rounding error.
        rows -= rows.mean(1, keepdim=True)
        return rows / (rows.square().mean(1, keepdim=True) + 1e-8).sqrt()

    def fit(self, images: Split) -> None:
        chunks = map(self._standardise_each_image, _flattened_chunks(images))
        mean, squared_deviations, count = compute_moments(chunks)
        self.mean = mean.float()
        self.scale = (squared_deviations / count + 1e-5).sqrt().float()

    def transform(self, rows: Tensor) -> Tensor:
        return to_unit_length((self._standardise_each_image(rows) - self.mean) / self.scale)


class ZcaPreprocessing(Preprocessing):
    """The preprocessing `zca`, which whitens the images.

    It computes x′ E (Λ + δ)^−½ Eᵀ. Here x′ = (x − mean)/(sd + ε) is the standardised image, E Λ Eᵀ is the covariance
    of x′, and δ ≥ ε comes from `compute_damping`.

    Args:
        size: The number of values in an image.
        epsilon: The ε above.
        images_per_direction: At most one direction is whitened for this many training images. 0 sets no limit.
        floor: With f as this fraction of the root mean square of all the sd, the divisor is at least f²/(sd + ε).
    """

    mean: Tensor
    scale: Tensor
    matrix: Tensor

    def __init__(self, size: int, epsilon: float, images_per_direction: float, floor: float) -> None:
        super().__init__()
        check_zca_size(size)
        self.epsilon = epsilon
        self.images_per_direction = images_per_direction
        self.floor = floor
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("matrix", torch.empty(size, size))

    def fit(self, images: Split) -> None:
        mean, squared_deviations, count = compute_moments(_flattened_chunks(images))
        variances = squared_deviations / max(count - 1, 1)
        scale = variances.sqrt() + self.epsilon
        # One grey level of noise in a pixel that is never lit would outweigh the whole image. A constant divisor is no
        # cure, since whitening magnifies that pixel again. So the further below the floor, the more it is damped.
        scale = scale.maximum(self.floor**2 * variances.mean() / scale)
        max_directions = count / self.images_per_direction if self.images_per_direction else math.inf
        if max_directions < len(mean):
            # With few images, a pixel that is dark in all of them may be bright in a new one, and would be magnified
            # hugely. So each pixel gets at least the standard deviation that one bright image would have given it.
            scale.clamp_min_(count**-0.5)
        self.mean = mean.float()
        self.scale = scale.float()
        chunks = ((rows - mean) / scale for rows in _flattened_chunks(images))
        self.matrix = compute_zca_matrix(chunks, count, len(mean), self.epsilon, max_directions)

    def transform(self, rows: Tensor) -> Tensor:
        return matmul((rows - self.mean) / self.scale, self.matrix)


def compute_damping(variances: Tensor, epsilon: float, max_directions: float) -> float:
    """Return the least δ ≥ ε at which Σ λ/(λ + δ), the number of whitened directions, is at most `max_directions`.

    Whitening magnifies the directions in which the training images happen to vary little, but other images vary more
    there. With about as many directions as images, new images would come out many times as large as the training ones.
    """

    def excess_directions(delta: float) -> float:
        return float((variances / (variances + delta)).sum()) - max_directions

    if excess_directions(epsilon) <= 0:
        return epsilon
    from scipy.optimize import brentq  # It is slow to import, and every trial and saved model loads this file.

    return float(brentq(excess_directions, epsilon, float(variances.sum()) / max_directions))


def compute_zca_matrix(
    chunks: Iterable[Tensor], count: int, size: int, epsilon: float, max_directions: float
) -> Tensor:
    """Return the float32 matrix E (Λ + δ)^−½ Eᵀ, size×size, for `count` centred float64 rows that come in chunks."""
    degrees_of_freedom = max(count - 1, 1)
    if count < size:
        rows = torch.cat(list(chunks)).div_(degrees_of_freedom**0.5)
        return _compute_zca_from_gram_matrix(rows, epsilon, max_directions)
    scatter = torch.zeros(())
    for rows in chunks:
        scatter = scatter + rows.T @ rows
    eigenvalues, eigenvectors = torch.linalg.eigh(scatter / degrees_of_freedom)
    eigenvalues.clamp_min_(0)
    delta = compute_damping(eigenvalues, epsilon, max_directions)
    return (eigenvectors * (eigenvalues + delta).rsqrt() @ eigenvectors.T).float()


def _compute_zca_from_gram_matrix(rows: Tensor, epsilon: float, max_directions: float) -> Tensor:
    """Return the ZCA matrix for the covariance rowsᵀ rows, when there are fewer rows than columns, as in STL-10.

    The directions that the rows span follow from their small Gram matrix. All other directions get the gain δ^−½.
    """
    eigenvalues, eigenvectors = torch.linalg.eigh(rows @ rows.T)
    eigenvalues.clamp_min_(0)
    delta = compute_damping(eigenvalues, epsilon, max_directions)
    root = (eigenvalues + delta).sqrt()
    root_delta = delta**0.5
    # Each spanned direction adds ((λ + δ)^−½ − δ^−½)/λ, written here in a form that also holds at λ = 0.
    basis = ((eigenvectors / (root * root_delta * (root + root_delta)).sqrt()).T @ rows).float()
    matrix = (basis.T @ basis).neg_()
    matrix.diagonal().add_(1 / root_delta)
    return matrix


def check_zca_size(size: int) -> None:
    """Raise HpcaError if images with this many values are too large for ZCA."""
    if size > MAX_ZCA_SIZE:
        raise HpcaError(
            f"ZCA of images with {size:,} values needs a {8 * size**2 / 1e9:.0f} GB matrix, and the limit is "
            f"{MAX_ZCA_SIZE:,} values; use --image-size 96 or less, or --set preprocessing=common"
        )


def build_preprocessing(
    method: str, size: int, *, zca_epsilon: float, zca_images: int, zca_floor: float = 0
) -> Preprocessing:
    """Return an unfitted preprocessing ("none", "common" or "zca") for images with `size` values."""
    if method == "zca":
        return ZcaPreprocessing(size, epsilon=zca_epsilon, images_per_direction=zca_images, floor=zca_floor)
    if method == "common":
        return CommonPreprocessing(size)
    return Preprocessing()


#: The fits to the most recently used images, by the images' digest, the method, and the three settings of ZCA.
_recent_fits: dict[tuple[str, str, float, int, float], Preprocessing] = {}


def fit_or_reuse_preprocessing(
    method: str, train: Split, *, zca_epsilon: float, zca_images: int, zca_floor: float, labelled_only: bool
) -> Preprocessing:
    """Return a preprocessing that is fitted to the training images, or only to the labelled ones.

    Fitting ZCA is slow, so consecutive calls with the same images get copies of one fit.
    """
    if method == "none":
        return Preprocessing()
    images = train.labelled() if labelled_only else train
    key = (images.digest, method, zca_epsilon, zca_images, zca_floor)
    if key not in _recent_fits:
        if any(digest != images.digest for digest, *_ in _recent_fits):
            _recent_fits.clear()
        fitted = build_preprocessing(
            method, images.values_per_image, zca_epsilon=zca_epsilon, zca_images=zca_images, zca_floor=zca_floor
        )
        fitted.fit(images)
        _recent_fits[key] = fitted
    fitted = _recent_fits[key]
    # Nothing changes the buffers, so the copy can share them until it is moved to another device.
    shared_buffers = {id(buffer): buffer for buffer in fitted.buffers()}
    return deepcopy(fitted, memo=shared_buffers)
