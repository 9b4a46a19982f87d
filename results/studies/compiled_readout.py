"""`hpca`, with the epochs of LC's linear readout computed by compiled_readout.c. It needs GCC or Clang as `cc`.

    python results/studies/compiled_readout.py run local --scale paper --only lc-linear-readout --seeds 1

The batches, the dropout masks and the optimiser are those of `hpca`, so only speed and rounding differ. Any other
readout is left to `hpca`. docs/paper.md says which record was made with this.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from math import prod
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from hpca_mode.__main__ import main
from hpca_mode.evaluate import readout
from hpca_mode.evaluate.readouts import Readouts
from hpca_mode.layers.population import CPU_IMAGES, Population
from hpca_mode.learn.inputs import Inputs
from hpca_mode.spec.settings import Readout, Tap
from hpca_mode.support import console
from hpca_mode.support.seeding import stream

#: As in the C file.
TILE, BLOCK, CLASS_ROWS = 16, 6, 12
#: Random values that are drawn together, so that they stay in the processor's cache.
DRAWS = 2**16


class Layer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("pixels", "field", "places", "pools", "group", "classes")),
        *((name, ctypes.c_double) for name in ("beta", "input_gain", "feature_gain")),
        *((name, ctypes.c_void_p) for name in ("fields", "starts", "feature", "pool", "weight")),
    )


@cache
def compiled() -> Callable[..., None]:
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"
        subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c"), "-o", f"{folder}/learn.so", "-lm"], check=True)
        return ctypes.CDLL(f"{folder}/learn.so").learn


def zeroed(share: float) -> int:
    return min(round(share * 2**16), 2**16 - 1)


def kept(seed: int, rows: int, columns: int, share: float) -> np.ndarray:
    """The values that `dropped_in_place` keeps when its generator gives this seed."""
    bits, mask = np.random.SFC64(seed), np.empty(rows * columns, bool)
    for start in range(0, len(mask), DRAWS):
        block = mask[start : start + DRAWS]
        np.greater_equal(bits.random_raw(len(block) // 4).view(np.int16), zeroed(share) - 2**15, out=block)
    return mask.reshape(rows, columns)


class Epochs:
    """Stands in for `readout.train_epoch`. The threads share out a batch's parts."""

    def __init__(self, owner: Readouts, load: readout.Source, settings: Readout) -> None:
        layer: Population = owner.encoder.network.parts[0]
        units, group = len(layer.weight), layer.settings.group
        self.load, self.settings, self.width, self.learn = load, settings, owner.encoder.width, compiled()
        sets = [*layer.place.argsort(stable=True).split(list(layer.sizes.values())), torch.arange(units, self.width)]
        # In `rows`, the bias is feature number `width`, and padding is the number after it.
        sets = [pad(one, (0, -len(one) % BLOCK), value=self.width + 1) for one in [*sets, torch.tensor([self.width])]]
        self.rows, unit_rows, pools = torch.cat(sets), torch.cat(sets[:-2]).clamp_max(units), units // group
        self.arrays = (
            layer.fields[list(layer.sizes)],
            torch.tensor([0, *map(len, sets[:-1])]).cumsum(0),
            self.rows.clamp_max(self.width - 1),
            unit_rows // group,
            pad(layer.weight, (0, 0, 0, 1))[unit_rows],
        )
        sizes = prod(owner.encoder.shape), layer.weight.shape[1], len(layer.sizes), pools, group, owner.classes
        gains = (2**16 / (2**16 - zeroed(share)) for share in (settings.input_dropout, settings.dropout))
        self.layer = Layer(*sizes, layer.settings.beta, *gains, *(array.data_ptr() for array in self.arrays))

    def gradient(self, head: Tensor, parts: list[tuple[Tensor, Tensor, Tensor, int, int]]) -> Tensor:
        gradient, work = torch.zeros_like(head), torch.zeros(len(head) + self.layer.pixels + self.layer.pools + 1, TILE)
        for views, labels, logits, pixel_seed, feature_seed in parts:
            pixels = torch.from_numpy(kept(pixel_seed, len(views), self.layer.pixels, self.settings.input_dropout))
            features = np.packbits(kept(feature_seed, self.width, len(views), self.settings.dropout), bitorder="little")
            by_tile = torch.from_numpy(features.view(np.int16).reshape(self.width, -1).T.copy())
            given = len(views) // TILE, views, pixels, by_tile, self.width, labels, head, work, logits, gradient
            plain = (ctypes.c_int64(one) if isinstance(one, int) else ctypes.c_void_p(one.data_ptr()) for one in given)
            self.learn(ctypes.byref(self.layer), *plain)
        return gradient

    @torch.no_grad()
    def __call__(
        self,
        head: readout.Head,
        optimizer: torch.optim.Optimizer,
        source: readout.Source,
        inputs: Inputs,
        settings: Readout,
        epoch: int,
        advance: Callable[[int], None],
    ) -> tuple[float, float]:
        order = inputs.epoch("readout", epoch, drop_to=settings.batch_size)
        labels, generator = inputs.labels_of(order), stream(inputs.seed, "dropout", epoch)
        weight, bias, threads = head.output.weight, head.output.bias, torch.get_num_threads()
        outputs = torch.empty(len(order), len(bias))
        torch.set_num_threads(1)  # Or torch's idle threads would spin beside ours.
        with ThreadPoolExecutor(threads) as pool:
            for batch in zip(*(rows.split(settings.batch_size) for rows in (order, labels, outputs)), strict=True):
                parts = [
                    (
                        self.load(items, generator).contiguous(),
                        *rest,
                        *(int(torch.randint(2**62, (), generator=generator)) for _ in range(2)),
                    )
                    for items, *rest in zip(*(rows.split(CPU_IMAGES) for rows in batch), strict=True)
                ]
                table = pad(torch.cat([weight.T, bias[None]]), (0, TILE - len(bias), 0, 1))
                shares = [parts[thread::threads] for thread in range(threads)]
                table[self.rows] = sum(pool.map(partial(self.gradient, table[self.rows]), shares)) / len(batch[0])
                weight.grad, bias.grad = table[:-2, : len(bias)].T.contiguous(), table[-2, : len(bias)].clone()
                optimizer.step()
                advance(len(batch[0]))
        torch.set_num_threads(threads)
        return float(cross_entropy(outputs, labels)), 100 * int((outputs.argmax(1) == labels).sum()) / len(labels)


def suits(owner: Readouts, settings: Readout, tap: Tap | None) -> bool:
    """Whether the C file computes this readout."""
    encoder, layer = owner.encoder, owner.encoder.settings.layers[0]
    return bool(
        len(encoder.settings.layers) == 1
        and layer.kind == "population"
        and (layer.connectivity, layer.populations, layer.rule.name) == ("local", "places", "hpca-mean")
        and 0 < layer.group <= layer.channels
        and (encoder.precision, tap) == ("float32", None)
        and not (encoder.settings.network.mirror or encoder.settings.network.standardise)
        and readout.in_parts(settings, encoder.width, encoder.device)
        and (settings.schedule, settings.smoothing, settings.labels_per_class) == ("constant", None, None)
        and settings.dropout
        and settings.input_dropout
        and settings.drop_last
        and settings.batch_size % TILE == 0
        and owner.train.fixed
        and owner.train.epoch_size >= settings.batch_size
        and owner.classes <= CLASS_ROWS
    )


@contextmanager
def installed() -> Iterator[None]:
    fit = Readouts.fit

    def compiled_fit(owner: Readouts, settings: Readout, checkpoint: object, tap: Tap | None = None) -> object:
        if not suits(owner, settings, tap):
            return fit(owner, settings, checkpoint, tap)
        load = owner._images(owner.train, tap)
        with (
            patch.object(owner, "_images", lambda *_: load),
            patch.object(readout, "train_epoch", Epochs(owner, load, settings)),
        ):
            console.note("The readout's epochs are computed by compiled_readout.c.")
            return fit(owner, settings, checkpoint, tap)

    with patch.object(Readouts, "fit", compiled_fit):
        yield


if __name__ == "__main__":
    with installed():
        main()
