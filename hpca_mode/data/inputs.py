# SHIM
from typing import TYPE_CHECKING, Any

from hpca_mode.data import loader

VIEWS = loader.FIXED_VIEW_COUNTS
RESIDENT = loader.MAX_RESIDENT_BYTES
SAMPLE = loader.STATISTICS_SAMPLE_SIZE
stratified_order = loader.stratified_order
few_of_each_class = loader.sample_per_class

if TYPE_CHECKING:
    Inputs: Any
else:

    class Inputs:
        def __new__(cls, split, which, preprocessing, settings, seed, augment, device):
            return loader.ImageLoader(
                split,
                preprocessing,
                subset=which,
                augmentation=settings.augmentation,
                augment=augment,
                noise_sd=settings.noise_sd,
                stratified=settings.stratified,
                seed=seed,
                device=device,
            )
