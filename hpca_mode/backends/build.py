"""A network from either backend."""

import torch

from hpca_mode.networks.convolutional import ConvolutionalNetwork
from hpca_mode.networks.geometry import Shape
from hpca_mode.networks.interface import Learner
from hpca_mode.networks.local import PopulationLayer
from hpca_mode.networks.plasticity import Rule
from hpca_mode.networks.precision import DTYPES
from hpca_mode.settings import Settings


def build_network(
    backend: str,
    settings: Settings,
    shape: Shape,
    seed: int,
    device: torch.device,
    precision: str = "float32",
    own_rule: Rule | None = None,
) -> Learner:
    if backend == "vendor":
        from hpca_mode.backends.modular import VendorModular
        from hpca_mode.backends.softhebb import VendorSoftHebb

        return {"softhebb": VendorSoftHebb, "modular": VendorModular}[settings.benchmark](settings, shape, seed, device)
    if settings.benchmark == "local":
        return PopulationLayer(settings, shape, seed, DTYPES[precision]).to(device)
    return ConvolutionalNetwork(settings, shape, seed, DTYPES[precision], own_rule).to(device)
