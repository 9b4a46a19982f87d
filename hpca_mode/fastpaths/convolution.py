"""The two products of a convolutional layer, computed by c/convolution.c without building the patch matrix P.

They are the response PWᵀ and the correlation ZᵀP. Wide 3×3 layers use Winograd's algorithm F(4, 3), which computes a
tile of 4×4 positions with 36 multiplications per pair of channels, where the direct sum takes 144.
"""

from typing import NamedTuple

from torch import Tensor

from hpca_mode import fastpaths
from hpca_mode.fastpaths import compiled, counting
from hpca_mode.fastpaths.compiled import StructField, TaskArguments, ceil_div

#: With fewer input channels, Winograd's transforms cost more than they save.
_MIN_WINOGRAD_CHANNELS = 16
#: A task needs about this many tiles to pay for the transform of its kernels.
_TILES_PER_TASK = 128


class Epilogue(NamedTuple):
    """The operations that follow the convolution, in this order, while its result is still in the CPU's cache.

    The C code calls this struct `Finish`.
    """

    #: A value to add to each unit's response.
    bias: Tensor | None = None
    #: A divisor for each position of each image.
    divisors: Tensor | None = None
    #: A square filter that is applied to every channel.
    lateral: Tensor | None = None
    #: Whether to take the absolute value.
    absolute: bool = False
    #: The exponent q of the activation max(0, x)^q, or 0 for no activation.
    power: float = 0.0
    #: The pooling, as ("max" or "avg", window side, stride, padding). The stride must be 2.
    pool: tuple[str, int, int, int] | None = None


_NO_EPILOGUE = Epilogue()


def _as_vector(values: Tensor | None, size: int) -> Tensor | None:
    """Return the values as a contiguous float32 vector. The reshape checks their number, which the C code does not."""
    if values is None:
        return None
    return values.float().reshape(size).contiguous()


class FusedConvolution:
    """A batch of padded images (B×H×W×C), prepared for products with square kernels of a given side and stride."""

    def __init__(self, images: Tensor, side: int, stride: int) -> None:
        self._batch_size, height, width, self._channels = images.shape
        self._side = side
        self._rows = (height - side) // stride + 1
        self._columns = (width - side) // stride + 1
        assert min(self._rows, self._columns) > 0
        self._positions = self._rows * self._columns
        self._tiles = ceil_div(self._rows, 4) * ceil_div(self._columns, 4)
        self._panel = compiled.panel_width()
        self._channel_panels = ceil_div(self._channels, self._panel)

        is_wide_3x3 = side == 3 and stride == 1 and self._channels >= _MIN_WINOGRAD_CHANNELS
        saves_work = 36 * self._tiles < 9 * self._positions
        self.uses_winograd = is_wide_3x3 and saves_work and fastpaths.try_use("winograd")

        # The spectrum is the Winograd transform of the images. It is computed once, and serves both products.
        spectrum = None
        if self.uses_winograd:
            spectrum = compiled.allocate(self._channel_panels, 36 * self._batch_size * self._tiles * self._panel + 1024)
        sizes = (*images.shape, side, stride, self._rows, self._columns)
        #: The fields of the C struct `Patches`.
        self._patch_fields: list[StructField] = [images.contiguous(), *sizes, spectrum]
        if self.uses_winograd:
            TaskArguments(*self._patch_fields, scratch=36 * 8 * self._panel).run("spectrum", self._channel_panels)

    def respond(self, weight: Tensor, epilogue: Epilogue = _NO_EPILOGUE) -> Tensor:
        """Convolve the images with the kernels (O×k×k×C), apply the epilogue, and return the result, B×H×W×O."""
        units = len(weight)
        inputs = self._side**2 * self._channels
        pool_stride = 2 if epilogue.pool else 1
        output = compiled.allocate(self._batch_size, self._rows // pool_stride, self._columns // pool_stride, units)
        if not output.numel():
            raise RuntimeError(f"a response of {self._rows}×{self._columns} is too small to pool")

        # A task computes one panel of units for one group of images.
        image_groups = ceil_div(self._batch_size, max(1, _TILES_PER_TASK // self._tiles))
        images_per_task = ceil_div(self._batch_size, image_groups)
        tasks = ceil_div(self._batch_size, images_per_task) * ceil_div(units, self._panel)
        lateral_side = 0 if epilogue.lateral is None else len(epilogue.lateral)
        arguments = TaskArguments(
            *self._patch_fields,
            *self._epilogue_fields(epilogue, units, lateral_side),
            _as_vector(weight, units * inputs),
            output,
            units,
            images_per_task,
            scratch=self._response_scratch_size(images_per_task, lateral_side),
        )
        self._run_and_count(arguments, "respond", tasks, units)
        counting.add_compiled(self._batch_size * self._positions * units * lateral_side**2)  # The lateral filter's.
        return output

    def correlate(self, activity: Tensor, decay: Tensor | None = None, weight: Tensor | None = None) -> Tensor:
        """Return ZᵀP (O×D) for an activity Z (N×O). It is available only if `uses_winograd` is True.

        If `decay` (O) and `weight` (O×D) are passed, each unit's decay times its weights is subtracted.
        """
        assert self.uses_winograd
        units = activity.shape[-1]
        panel = self._panel
        correlation = compiled.allocate(units, 9 * self._channels)
        arguments = TaskArguments(
            *self._patch_fields,
            _as_vector(activity, self._batch_size * self._positions * units),
            _as_vector(decay, units),
            _as_vector(weight, correlation.numel()),
            correlation,
            units,
            scratch=(36 * (self._batch_size * self._tiles + panel + 2) + 9 * panel * self._channel_panels) * panel,
        )
        self._run_and_count(arguments, "correlate", ceil_div(units, panel), units)
        return correlation

    def _epilogue_fields(self, epilogue: Epilogue, units: int, lateral_side: int) -> list[StructField]:
        pool_type, pool_side, _, pool_padding = epilogue.pool or ("none", 0, 0, 0)
        return [
            _as_vector(epilogue.bias, units),
            _as_vector(epilogue.divisors, self._batch_size * self._positions),
            _as_vector(epilogue.lateral, lateral_side**2),
            lateral_side,
            epilogue.absolute,
            pool_type == "max",
            pool_side,
            pool_padding,
            float(epilogue.power),
        ]

    def _response_scratch_size(self, images_per_task: int, lateral_side: int) -> int:
        """Return the number of scratch values that one task of the C routine `respond` uses."""
        epilogue_rows = 3 * (self._rows + lateral_side) * (self._columns + lateral_side)
        if self.uses_winograd:
            product_rows = 15 * (self._channel_panels * self._panel + 5) + 36 * (images_per_task * self._tiles + 1)
        else:
            product_rows = self._side**2 * self._channels
        return (epilogue_rows + product_rows) * self._panel

    def _run_and_count(self, arguments: TaskArguments, routine: str, tasks: int, units: int) -> None:
        """Run one of the two products, and add its performed and skipped multiplications to the running totals."""
        channel_pairs = self._batch_size * self._channels * units
        direct = self._side**2 * self._positions * channel_pairs
        performed = 36 * self._tiles * channel_pairs if self.uses_winograd else direct
        counting.add_skipped(direct - performed)
        arguments.run(routine, tasks, multiplications=performed)
