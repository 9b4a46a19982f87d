"""Train the modular upstream's own model in its `hpca` mode, with its own data path, on any device.

    make vendor && .venv/bin/python examples/modular_hpca.py cifar10

It stands in for upstream's experiment script, which cannot be imported (docs/extending.md).
"""

import argparse
import sys
from pathlib import Path
from types import ModuleType

import matplotlib
import torch

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", help="cifar10, or the path of up to ten classes of 32×32 colour images")
parser.add_argument("--configuration", default="hpca", choices=["hpca", "hpca_competitive", "optimal"])
parser.add_argument("--epochs", type=int, default=20, help="of the readout")
options = parser.parse_args()

matplotlib.use("agg")  # Upstream shows a plot for each layer that it builds.
sys.modules["wandb"] = ModuleType("wandb")  # It imports wandb. With an empty one, nothing can log in or upload.
sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "vendor/modular/Hebbian_Code"))

from data_processing.data import get_data  # noqa: E402
from hebbian_config import get_hebbian_config  # noqa: E402
from models.model_hebb import Net_Hebbian  # noqa: E402

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"  # Upstream puts its lateral kernel on CUDA wherever it can.
train, test, _ = get_data(options.data, batch_size=64, whiten_lvl="common")
model = Net_Hebbian(get_hebbian_config(options.configuration), "softhebb").to(device)
start = model.conv1.weight.detach().clone()

with torch.no_grad():
    for images, _ in train:
        model.train().features_extract(images.to(device))
        for layer in (model.conv1, model.conv2, model.conv3):
            layer.local_update()
    print(f"In mode {model.conv1.mode}, layer 1 moved by {(model.conv1.weight - start).norm() / start.norm():.3g}")

model.eval().requires_grad_(False)
optimizer = torch.optim.Adam(model.fc1.requires_grad_().parameters())
for epoch in range(1, options.epochs + 1):
    model.dropout.train()
    for images, labels in train:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
        optimizer.step()
    with torch.no_grad():
        marks = torch.cat([model.eval()(images.to(device)).argmax(1).cpu() == labels for images, labels in test])
    print(f"Epoch {epoch}: test accuracy {marks.float().mean():.2%}")
