"""The bundled presets and studies follow the paper's protocols."""

import numpy as np
import pytest
import torch

from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import bundled_studies, load_study
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.plugins.registry import Registry
from hpca_mode.report.paper import load_paper_accuracies
from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT
from tests.helpers.samples import build, condition, features_of, randn

PROTOCOLS = ("cifar10", "mnist", "stl10")


@pytest.mark.parametrize("study_name", bundled_studies())
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("quick", [False, True], ids=["paper", "quick"])
def test_every_bundled_condition_and_its_untrained_control_resolve(study_name, protocol, quick):
    study = load_study(study_name)
    context = ResolveContext(Registry(), protocol, quick)
    for name, entry in study.entries.items():
        assert study.resolve(name, context).settings.has_rule != name.endswith("-none")
        if entry:
            assert not study.resolve(f"{name}-none", context).settings.has_rule


def test_every_row_of_the_paper_is_a_condition():
    listed = {name for study in bundled_studies() for name in load_study(study).entries}
    assert {name for rows in load_paper_accuracies().values() for name in rows} <= listed


def test_controls_are_equal_exactly_if_they_behave_alike():
    assert condition("softhebb-none") == condition("softhebb-hpca-none")
    assert condition("softhebb-none") == condition("softhebb-global-rate-none")
    assert condition("modular-bcm-crop-none") == condition("modular-hpca-competitive-none")
    assert condition("modular-bcm-crop-none") != condition("modular-hpca-none")
    assert condition("lc-none") == condition("lc-per-sample-none")
    assert condition("lc-none") != condition("fc-none")


def test_the_modular_network_loses_its_lateral_filter_under_hpca():
    assert condition("modular-bcm").layers[0].lateral
    assert not condition("modular-hpca").layers[0].lateral


@pytest.mark.parametrize(
    ("protocol", "of_bcm", "of_hpca"),
    [("cifar10", "flip", "crop-flip"), ("mnist", "none", "none"), ("stl10", "flip", "crop-flip")],
)
def test_the_augmentations_of_the_modular_benchmark(protocol, of_bcm, of_hpca):
    assert condition("modular-bcm", protocol).augmentation == of_bcm
    assert condition("modular-hpca", protocol).augmentation == of_hpca


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_modular_conditions_that_are_compared_have_the_same_augmentation(protocol):
    study = load_study("modular")
    with_references = [(name, study.reference(name)) for name in study.entries if study.reference(name)]
    for first, second in study.compare["modular"] + with_references:
        assert condition(first, protocol).augmentation == condition(second, protocol).augmentation


@pytest.mark.medium
def test_an_equal_condition_stands_in_for_a_reference_that_is_not_run(tiny_run):
    tiny_run("modular", "--only=modular-bcm", "--only=modular-hpca")
    run_spec = RunFolder(OUT).read_spec()
    assert run_spec.conditions["modular-hpca"].reference == "modular-bcm"
    assert ("modular-hpca", "modular-bcm") in run_spec.compare["modular"]


@pytest.mark.parametrize(
    ("name", "images"), [("softhebb", "unlabelled"), ("modular-bcm", "labelled"), ("lc", "labelled")]
)
def test_the_images_of_stl10_that_each_benchmark_learns_from(name, images):
    assert condition(name, "stl10").learning_images == images


def test_the_papers_readout_has_dropout_only_after_a_hidden_layer():
    assert condition("lc").readout.dropout == 0.1
    assert condition("lc-linear-readout").readout.dropout == 0
    assert condition("fc", readout__hidden=0).readout.dropout == 0


def test_dropout_that_the_user_asks_for_stays_in_a_linear_readout():
    assert condition("lc-linear-readout", readout__dropout=0.2).readout.dropout == 0.2


def test_the_papers_readout_starts_with_glorots_weights():
    head = ReadoutHead(condition("lc", readout__hidden=100).readout, num_features=500, num_classes=10, seed=0)
    assert head.hidden.weight.abs().max().item() == pytest.approx(0.1, rel=1e-3)  # √(6 / (500 + 100))
    assert not head.hidden.bias.any()
    assert not head.output.bias.any()


@pytest.mark.medium
def test_the_papers_pooled_energies_are_normalised_with_an_epsilon_of_a_thousandth():
    network = build("builtin", condition("lc"), (3, 32, 32))
    features = features_of(network)(randn(4, 3, 32, 32, dtype=torch.float32))
    responses = features[:, :20_000]
    pooled = features[:, 20_000:].numpy()
    variance = responses.unflatten(1, (-1, 16)).square().mean(2).sqrt().numpy().var(1)
    assert pooled.std(1) == pytest.approx(np.sqrt(variance / (variance + 1e-3)), rel=1e-3)


def test_a_dry_run_of_a_whole_study_writes_and_downloads_nothing(hpca, tmp_path):
    outcome = hpca("run", "local", "--scale=paper", "--dry-run")
    assert "24 conditions × 10 seeds" in outcome.out
    assert "local.units: 20000" in outcome.out
    assert not list(tmp_path.iterdir())
