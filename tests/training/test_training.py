from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.optimizer import register_optimizer_step_pre_hook

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.data.inputs import stratified_order
from hpca_mode.errors import Diverged
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.features import OnDisk
from hpca_mode.evaluation.readouts import head as readout
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import CLASSES, dataset, layered, machine_for, split, tiny
from tests.helpers.trials import EVERY_KIND, numbers, trial


@pytest.mark.parametrize("name", EVERY_KIND)
def test_a_seed_gives_the_same_numbers_after_any_other_and_leaves_torch_alone(name):
    state = torch.get_rng_state()
    alone, other, after = (numbers(trial(tiny(name), seed=seed)) for seed in (1, 0, 1))
    assert alone == after != other
    assert torch.equal(state, torch.get_rng_state())
    assert (torch.tensor(1e-39) * 1).item() > 0  # Denormals are not being flushed.


@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-hpca-common"])
def test_the_pipeline_learns_stripes(name, backend):
    *_, history, _ = trial(tiny(name, readout__epochs=20, readout__rate=0.03), dataset(150), backend=backend)
    assert history.accuracy[-1] > 80


def test_the_readout_leaves_the_network_bit_identical(backend):
    settings, data = tiny("modular-bcm"), dataset()
    encoder, _ = learn_encoder(settings, data.train, 0, machine_for(backend, settings), Checkpoint())
    before = {name: tensor.clone() for name, tensor in encoder.learner.model_state().items()}
    Readouts(encoder, data, 0, Runtime()).fit(settings.readout, Checkpoint())
    torch.testing.assert_close(dict(encoder.learner.model_state()), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "hpca-sparse", "lc-per-sample"])
@pytest.mark.parametrize("count", [3, 65])
def test_few_images_and_a_last_batch_of_one(name, count):
    _, learned, _, history, _ = trial(tiny(name, hebbian__batch_size=64, readout__batch_size=64), dataset(count, 257))
    assert min(learned.weight_change) > 0
    assert history.accuracy[-1] * 2.57 == pytest.approx(round(history.accuracy[-1] * 2.57))  # Out of all 257.


def test_unlabelled_images_serve_the_hebbian_stage_only():
    data = Dataset("three", CLASSES[:2], Split(split(3).images, np.array([0, 1, -1])), split(2))
    encoder, *_, readouts = trial(tiny("softhebb", hebbian__batch_size=1), data)
    assert (int(encoder.learner.parts[0].norm.num_batches_tracked), readouts.train.count) == (3, 2)


@pytest.mark.parametrize("name", ["modular-bcm", "hpca-sparse", "softhebb-common"])
def test_neither_the_test_split_nor_a_label_reaches_the_features(name):
    data = dataset()
    other = replace(data, train=Split(data.train.images, data.train.labels[::-1].copy()), test=split(9, seed=5))
    images = data.test.images
    assert torch.equal(trial(tiny(name), data)[0].embed(images), trial(tiny(name), other)[0].embed(images))


def test_conditions_share_their_start_and_their_order():
    frozen, control = trial(tiny("softhebb-hpca", hebbian__rate=0)), trial(tiny("softhebb-none"))
    assert numbers(frozen) == numbers(control)
    assert control[1].weight_change == [0, 0] and control[0].learner.parts[1].norm.running_mean.all()


@pytest.mark.parametrize("epochs", [1, 4])
def test_a_control_skips_only_what_batchnorm_forgets(epochs, monkeypatch):
    def statistics():
        settings = tiny("softhebb-none", hebbian__batch_size=1, hebbian__epochs=epochs)
        encoder, _ = learn_encoder(settings, split(260 // epochs), 0, Runtime(), Checkpoint())
        return encoder.learner.parts[1].norm

    monkeypatch.setattr("hpca_mode.learners.summary.ModelSummary.cpu_chunk", 8)
    short = statistics()
    monkeypatch.setattr(LayerList, "remembered_batches", 10**9)
    whole = statistics()
    assert short.num_batches_tracked < whole.num_batches_tracked == 260
    torch.testing.assert_close(short.running_var, whole.running_var, rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    ("augmentation", "passes"), [("none", 1), ("flip", 2), ("fourfold", 4), ("crop-flip", 3), ("noise", 3)]
)
def test_features_are_computed_once_for_each_fixed_view(augmentation, passes, monkeypatch):
    settings, data, seen = tiny("softhebb", augmentation=augmentation), dataset(), []
    readouts = Readouts(learn_encoder(settings, data.train, 0, Runtime(), Checkpoint())[0], data, 0, Runtime())
    extract = readouts.encoder.extractors([None])
    monkeypatch.setattr(
        Encoder, "make_multi_extractor", lambda *_: lambda images: seen.append(len(images)) or extract(images)
    )
    readouts.fit(settings.readout, Checkpoint())
    assert sum(seen) == 60 * passes + 30


@pytest.mark.parametrize("augmentation", ["none", "flip", "fourfold"])
@pytest.mark.parametrize("name", ["lc", "fc", "softhebb"])
def test_an_image_has_the_same_features_in_training_scoring_and_embedding(name, augmentation):
    data = dataset()
    encoder, _ = learn_encoder(tiny(name, augmentation=augmentation), data.train, 0, Runtime(), Checkpoint())
    trained, scored = (
        encoder.extractor()(encoder.inputs(data.train, "labelled", 0, augment).load(torch.arange(8)))
        for augment in (True, False)
    )
    torch.testing.assert_close(scored, trained)
    torch.testing.assert_close(encoder.embed(data.train.images[:8]), trained)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_features_on_disk_give_the_same_numbers(precision, tmp_path):
    settings = tiny("softhebb", augmentation="flip")
    on_disk = trial(settings, precision=precision, feature_bytes=0, scratch=tmp_path)
    assert isinstance(on_disk[-1]._labelled(None, None)[None], OnDisk)
    assert numbers(on_disk) == numbers(trial(settings, precision=precision))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("write_seconds", "every"), [(0.1, 2), (0.5, 2), (3, 9), (20, 60)])
def test_a_slow_checkpoint_is_written_less_often(write_seconds, every, tmp_path, monkeypatch):
    clock, written = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=lambda: clock.now))
    kept = Checkpoint(tmp_path / "state")

    def state(epoch):
        clock.now += write_seconds
        written.append(epoch)
        return {"epoch": torch.tensor(epoch)}

    for epoch in range(1, 131):
        clock.now += 10
        kept.offer(partial(state, epoch), {})
    assert written == list(range(2, 131, every))
    assert kept.load()[0]["epoch"] == written[-1]


@pytest.mark.parametrize("stop", range(1, 8))
@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, "builtin") for name in ("softhebb", "modular-bcm", "hpca-sparse", "lc-optimizer-switch", "softhebb-blind")]
    + [("softhebb", "vendor"), ("modular-bcm", "vendor")],
    indirect=["backend"],
)
def test_a_trial_resumes_from_any_stage_with_the_same_numbers(name, stop, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    settings = tiny(name, hebbian__epochs=2, readout__epochs=6, readout__patience=1, readout__rate=1e-5)
    offers = []

    class Breaking(Checkpoint):
        def offer(self, *state):
            super().offer(*state)
            offers.append(state)
            if len(offers) == stop:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trial(settings, backend=backend, checkpoints=lambda stage: Breaking(tmp_path / stage))
    resumed = trial(settings, backend=backend, checkpoints=lambda stage: Breaking(tmp_path / stage))
    assert numbers(resumed) == numbers(trial(settings, backend=backend))
    stages = {"modular-bcm": 2, "hpca-sparse": 2, "lc-optimizer-switch": 2}.get(name, 4)
    assert len(offers) == stages + 6  # Nothing was done twice.


def test_divergence_names_layer_step_and_rate():
    with pytest.raises(Diverged, match=r"layer 1 .* step [1-6] at rate 0\.05"):
        trial(tiny("softhebb-hpca", ordered=True, hebbian__step="plain", hebbian__rate=0.05))


def test_readout_schedules():
    def halvings(**settings):
        rates = [readout.rate_at(ReadoutSettings(**settings), epoch) for epoch in range(settings["epochs"])]
        return [epoch for epoch in range(1, len(rates)) if rates[epoch] == rates[epoch - 1] / 2]

    assert halvings(epochs=50) == [10, 17, 25, 30, 35, 40, 45]
    assert halvings(epochs=20) == [10, 15]
    assert halvings(epochs=19) == []
    assert halvings(epochs=17, schedule="modular") == [12, 14, 16]
    linear = ReadoutSettings(schedule="linear", epochs=4, rate=8)
    assert [readout.rate_at(linear, epoch) for epoch in range(4)] == [8, 6, 4, 2]
    switch = ReadoutSettings(schedule="switch", patience=2)
    assert (readout.switch_epoch(switch, [3, 2, 1.99]), readout.switch_epoch(switch, [3, 2, 1.99, 1.985, 1])) == (
        None,
        4,
    )


@pytest.mark.parametrize("schedule, wanted", [("smooth", [6, 5, 4, 3, 2, 1]), ("linear", [6, 6, 6, 3, 3, 3])])
def test_the_rate_that_each_step_of_the_readout_takes(schedule, wanted):
    settings = tiny(
        "softhebb", readout__schedule=schedule, readout__batch_size=20, readout__epochs=2, readout__rate=6e-3
    )
    rates = []
    with register_optimizer_step_pre_hook(lambda optimizer, *_: rates.append(1e3 * optimizer.param_groups[0]["lr"])):
        trial(settings, dataset())
    assert rates == pytest.approx(wanted)


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_the_readouts_gradient_is_the_cross_entropys(smoothing):
    settings = tiny("softhebb", readout__dropout=0, readout__batch_size=60, readout__smoothing=smoothing)
    encoder, *_, readouts = trial(settings, dataset())
    head, source = readout.Head(settings.readout, encoder.width, 3, 0), readouts.source(settings.readout)[0]
    logits = head(source(torch.arange(60), None))
    loss = torch.nn.functional.cross_entropy(logits, readouts.train.labels, label_smoothing=smoothing)
    wanted = torch.autograd.grad(loss, head.output.weight)[0]
    readout.train_epoch(head, torch.optim.SGD(head.parameters(), 0), source, readouts.train, settings.readout, 0, int)
    torch.testing.assert_close(head.output.weight.grad, wanted, rtol=1e-4, atol=1e-4)


@given(st.integers(1, 5), st.integers(1, 6))
def test_stratified_batches_hold_every_class_equally(classes, each):
    labels = torch.arange(classes).repeat_interleave(each)
    order = stratified_order(labels, torch.Generator().manual_seed(0))
    assert sorted(order.tolist()) == list(range(len(labels)))
    assert all(len(batch.unique()) == classes for batch in labels[order].split(classes))


@pytest.mark.parametrize("rule", ["foldiak", "forward-forward", "trace", "backprop"])
def test_a_rules_state_and_an_optimisers_moments_are_checkpointed(rule, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    settings = tiny("softhebb", rule=rule, hebbian__epochs=2, network__start="uniform")

    class Breaking(Checkpoint):
        def offer(self, *state):
            super().offer(*state)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trial(settings, checkpoints=lambda stage: Breaking(tmp_path / stage))
    assert numbers(trial(settings, checkpoints=lambda stage: Checkpoint(tmp_path / stage))) == numbers(trial(settings))


def test_backprop_trains_every_kind_of_layer_and_needs_the_labels():
    kinds = (
        {"kind": "conv", "channels": 4},
        {"kind": "local", "channels": 4, "stride": 2},
        {"kind": "dense", "channels": 16},
    )
    settings, data = (
        layered(*kinds, {"kind": "population", "channels": 32, "kernel": 1, "grid": 1}, rule="backprop"),
        dataset(),
    )
    learned = trial(settings, data)[1]
    assert settings.supervised and min(learned.weight_change) > 1e-3
    shuffled = replace(data, train=Split(data.train.images, data.train.labels[::-1].copy()))
    assert trial(settings, shuffled)[1].matrix_changes != learned.matrix_changes


@pytest.mark.parametrize("rule", ["hpca-sparse", "trace", "forward-forward"])
def test_a_local_layer_learns_from_sampled_patches(rule):
    schedule = {"hebbian__schedule": "patches", "patches__steps": 3, "hebbian__batch_size": 16}
    learned = trial(layered({"kind": "local", "channels": 4, "stride": 3}, {"channels": 4}, rule=rule, **schedule))[1]
    assert all(layer.angle > 0.1 and layer.length_ratio == pytest.approx(1) for layer in learned.matrix_changes)


def test_standardised_features_have_mean_0_and_sd_one_half():
    encoder = trial(tiny("softhebb", network__standardise=True))[0]
    features = encoder.embed(dataset().train.images)
    assert features.mean(0).abs().max() < 1e-4 and float(features.square().mean().sqrt()) == pytest.approx(
        0.5, rel=1e-3
    )
