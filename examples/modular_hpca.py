"""Train the modular upstream's own model in its `hpca` mode, with its own data loading, on any device.

    make vendor && .venv/bin/python examples/modular_hpca.py cifar10

It replaces the upstream's experiment script, which cannot be run as it ships. docs/patches.md explains why.
"""

import argparse
import sys
from pathlib import Path
from types import ModuleType

import matplotlib
import torch
from torch.utils.data import DataLoader

# The upstream is not a package, so its folder goes on the import path.
REPOSITORY = Path(__file__).resolve().parents[1] / "vendor/modular/Hebbian_Code"
sys.path.insert(0, str(REPOSITORY))
sys.dont_write_bytecode = True  # This keeps its checkout clean.
sys.modules["wandb"] = ModuleType("wandb")  # It imports wandb. With an empty module, nothing can log in or upload.
matplotlib.use("agg")  # It shows a plot for each layer that it builds. This backend opens no window.

from data_processing.data import get_data  # noqa: E402
from hebbian_config import get_hebbian_config  # noqa: E402
from models.model_hebb import Net_Hebbian  # noqa: E402

# The upstream puts its lateral filter on CUDA whenever CUDA is available, so the model must go there too.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@torch.no_grad()
def train_features(model: Net_Hebbian, train_loader: DataLoader) -> None:
    """Run one epoch of Hebbian learning in all three layers."""
    model.train()
    initial_weight = model.conv1.weight.clone()
    for images, _ in train_loader:
        model.features_extract(images.to(DEVICE))  # In training mode, each layer gathers its weight change.
        for layer in (model.conv1, model.conv2, model.conv3):
            layer.local_update()
    relative_change = (model.conv1.weight - initial_weight).norm() / initial_weight.norm()
    print(f"In mode {model.conv1.mode}, layer 1 moved by {relative_change:.3g}")


def train_classifier(model: Net_Hebbian, train_loader: DataLoader, test_loader: DataLoader, epochs: int) -> None:
    """Freeze the features, and train the last layer by backpropagation."""
    model.eval()
    model.requires_grad_(False)
    model.fc1.requires_grad_(True)
    optimizer = torch.optim.Adam(model.fc1.parameters())
    for epoch in range(1, epochs + 1):
        model.dropout.train()
        for images, labels in train_loader:
            loss = torch.nn.functional.cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"Epoch {epoch}: test accuracy {measure_accuracy(model, test_loader):.2%}")


@torch.no_grad()
def measure_accuracy(model: Net_Hebbian, loader: DataLoader) -> float:
    """Return the share of the images that the model classifies correctly."""
    model.eval()
    is_correct = [model(images.to(DEVICE)).argmax(1).cpu() == labels for images, labels in loader]
    return torch.cat(is_correct).float().mean().item()


def main() -> None:
    """Read the command line, and train the features and then the classifier."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="cifar10, or the path of 32×32 colour images in up to ten classes")
    parser.add_argument("--configuration", default="hpca", choices=["hpca", "hpca_competitive", "optimal"])
    parser.add_argument("--epochs", type=int, default=20, help="the number of epochs for the classifier")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    train_loader, test_loader, _ = get_data(arguments.data, batch_size=64, whiten_lvl="common")
    model = Net_Hebbian(get_hebbian_config(arguments.configuration), "softhebb").to(DEVICE)
    train_features(model, train_loader)
    train_classifier(model, train_loader, test_loader, arguments.epochs)


if __name__ == "__main__":
    main()
