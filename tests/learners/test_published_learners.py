"""The five published learners: each step against its equation, and what a run needs of them."""

import re
from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, leaky_relu, one_hot
from torch.testing import assert_close

from hpca_mode import HpcaError, load_model
from hpca_mode.checks import check_learner
from hpca_mode.config.changes import changes
from hpca_mode.config.display import as_text
from hpca_mode.config.tree import resolve
from hpca_mode.learners.published.lpl import LatentPredictive
from hpca_mode.learners.published.parts import annealed, cooled
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import RunFolder
from tests.helpers.paths import PROJECT
from tests.helpers.samples import randn, stripes, written

NAMES = "feedback-alignment", "predictive-coding", "forward-forward", "scff", "lpl"
FORMS = [
    *((name, {}) for name in NAMES),
    ("feedback-alignment", {"convolutional": True, "steps": 4}),
    ("feedback-alignment", {"convolutional": True, "feedback": "direct"}),
    ("predictive-coding", {"convolutional": True, "incremental": False, "steps": 4}),
    ("scff", {"convolutional": False, "positives": "views", "turns": [1, 2], "fall_every": [1]}),
]
SHAPE, LABELS = (2, 5, 4), torch.tensor([0, 1, 2, 0, 1, 2])
IMAGES, FIRST, SECOND = randn(3, 6, *SHAPE)
ENDS = "", "-none", "-matched", "-blind"


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        yield


def made(name, shape=SHAPE, **options):
    learner = Registry().learner_class(name)(**{"widths": [5, 4, 3]} | options)
    learner.build(shape, 3)
    return learner.double()


def stepped(learner, labels=LABELS):
    """A copy from before the step. The learner is left with its gradients."""
    before = deepcopy(learner).eval()
    learner.train().learn([IMAGES, FIRST, SECOND][: learner.views], labels)
    learner.eval()
    return before


def by_channel(images):
    return (images - IMAGES.mean((0, 2, 3), keepdim=True)) / IMAGES.std((0, 2, 3), keepdim=True)


def by_image(rows):
    return (rows - rows.mean(1, keepdim=True)) / rows.std(1, keepdim=True, correction=0)


@pytest.mark.parametrize("feedback", ["plain", "direct"])
def test_feedback_alignment_sends_the_error_through_its_fixed_weights(feedback):
    before = stepped(learner := made("feedback-alignment", feedback=feedback))
    h = [by_channel(IMAGES).flatten(1)]
    for layer in before.layers:
        h.append(torch.tanh(h[-1] @ layer.weights.weight.T + layer.weights.bias))
    delta = error = (before.head(h[-1]).softmax(1) - one_hot(LABELS)) / 6
    assert_close(learner.head.weight.grad, error.T @ h[3])
    for number in (2, 1, 0):
        source, fixed = error if feedback == "direct" else delta, before.get_buffer(f"feedback_{number}")
        delta = source @ fixed.view(source.shape[1], -1) * (1 - h[number + 1] ** 2)
        assert_close(learner.layers[number].weights.weight.grad, delta.T @ h[number])
        assert_close(learner.layers[number].weights.bias.grad, delta.sum(0))
        assert torch.equal(learner.get_buffer(f"feedback_{number}"), fixed)


@pytest.mark.parametrize(("convolutional", "feedback"), list(product([False, True], ["plain", "transposed"])))
def test_feedback_that_equals_the_weights_is_backpropagation(convolutional, feedback):
    learner = made("feedback-alignment", convolutional=convolutional, feedback=feedback)
    if feedback == "plain":
        for number, above in enumerate([*(layer.weights for layer in learner.layers[1:]), learner.head]):
            learner.get_buffer(f"feedback_{number}").copy_(above.weight.detach().flatten())
    before = stepped(learner)
    cross_entropy(before.head(before.train().features(IMAGES)[-1]), LABELS).backward()
    assert_close([one.grad for one in learner.parameters()], [one.grad for one in before.parameters()])


def test_the_weights_come_to_align_with_their_feedback():
    """What Lillicrap et al. show. Independent matrices of this size have a cosine within about 0.2 of 0."""
    learner = made("feedback-alignment", widths=[40], rate=0.02)
    for _ in range(100):
        learner.train().learn([IMAGES], LABELS)
    assert torch.cosine_similarity(learner.head.weight.flatten(), learner.feedback_0, 0) > 0.4


@pytest.mark.parametrize("incremental", [True, False])
def test_predictive_coding_follows_its_local_errors(incremental):
    learner = made("predictive-coding", incremental=incremental, iterations=4, rate=0.01)
    before = stepped(learner)
    links = [*(layer.weights for layer in before.layers), before.head]
    optimiser = torch.optim.AdamW(before.parameters(), 0.01, weight_decay=0.0325)
    x, velocities = [by_channel(IMAGES).flatten(1)], [0, 0, 0]

    def errors():
        """Each state's error, and that error times the slope of its prediction."""
        drives = [link(below) for link, below in zip(links, x, strict=False)]
        plain = [x[n + 1] - (leaky_relu(drive) if n < 3 else drive) for n, drive in enumerate(drives)]
        return plain, [plain[n].where((drive > 0) | (n == 3), 0.01 * plain[n]) for n, drive in enumerate(drives)]

    def learn(gated, states):
        for link, error, below in zip(links, gated, states, strict=False):
            link.weight.grad, link.bias.grad = -error.T @ below / 6, -error.mean(0)
        optimiser.step()

    with torch.no_grad():
        for link in links[:3]:
            x.append(leaky_relu(link(x[-1])))
        x.append(one_hot(LABELS).double())
        for _ in range(4):
            (plain, gated), old = errors(), list(x)
            for n in range(3):
                velocities[n] = 0.35 * velocities[n] + plain[n] - gated[n + 1] @ links[n + 1].weight
                x[n + 1] = x[n + 1] - 0.85 * velocities[n]
            if incremental:
                learn(gated, old)
        if not incremental:
            learn(errors()[1], x)
    assert_close(list(learner.parameters()), list(before.parameters()), rtol=1e-5, atol=1e-6)


def test_forward_forward_takes_hintons_step(monkeypatch):
    learner, wrong = made("forward-forward"), (LABELS + 1) % 3
    monkeypatch.setattr(learner, "wrong_labels", lambda scores, labels: wrong)
    before, pixels = stepped(learner), IMAGES.flatten(1)
    inputs = [torch.cat([0.11 * pixels.norm(dim=1)[:, None] * one_hot(y), pixels], 1) for y in (LABELS, wrong)]
    for old, new in zip(before.layers, learner.layers, strict=True):
        good_x, bad_x = (x / (x.square().mean(1, keepdim=True).sqrt() + 1e-8) for x in inputs)
        good, bad = inputs = [old(x).relu() for x in (good_x, bad_x)]
        good_p, bad_p = (torch.sigmoid(y.square().sum(1, keepdim=True) - y.shape[1]) for y in inputs)
        activity = 0.9 * 0.5 + 0.1 * good.mean(0)
        up, down = (1 - good_p) * good + 0.03 * (activity.mean() - activity), bad_p * bad
        assert_close(new.weight, old.weight + 1e-3 * ((up.T @ good_x - down.T @ bad_x) / 6 - 1e-3 * old.weight))
        assert_close(new.bias, old.bias + 1e-3 * (up - down).mean(0))
    assert_close(learner.head.weight, 1e-2 * (one_hot(LABELS).double() - 1 / 3).T @ before.features(IMAGES)[-1] / 6)


def test_wrong_labels_follow_the_softmax_and_are_never_right():
    scores = torch.tensor([1000.0, np.log(3), 0]).expand(4000, 3)
    counts = made("forward-forward").wrong_labels(scores, torch.zeros(4000, dtype=torch.long)).bincount()
    assert counts[0] == 0 and counts[1] / 4000 == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(("convolutional", "positives"), [(True, "copies"), (False, "views")])
def test_scff_descends_each_layers_own_loss_of_concatenated_pairs(convolutional, positives, monkeypatch):
    monkeypatch.setattr(torch, "randint", lambda *_: torch.tensor(2))
    before = stepped(learner := made("scff", convolutional=convolutional, positives=positives))
    first, second = (FIRST, SECOND) if positives == "views" else (IMAGES, IMAGES)

    def drive(layer, x):
        return layer(by_image(x.flatten(1)).view_as(x))

    for number, (layer, high, low, penalty) in enumerate(
        zip(before.layers, (0, 5, 6), (1, 9, 10), (1.2e-3, 7e-4, 5e-4), strict=True)
    ):
        if number == 1:
            drives = drive(layer, first), drive(layer, second)
        else:
            second = first if number else second
            drives = [drive(layer, first) + drive(layer, other) for other in (second, second[[4, 5, 0, 1, 2, 3]])]
        good, bad = (one.relu().square().mean(1).reshape(6, -1) for one in drives)
        loss = -torch.sigmoid(good - high).log().mean() - torch.sigmoid(low - bad).log().mean()
        (loss + penalty * good.square().sum(1).sqrt().mean()).backward()
        assert_close(learner.layers[number].weight.grad, layer.weight.grad, rtol=1e-5, atol=1e-6)
        first, second = ((one - one.mean(1, keepdim=True)).relu().detach() for one in drives)
        if convolutional:
            first, second = (torch.max_pool2d(one, 4, 2, 1, ceil_mode=True) for one in (first, second))


@pytest.mark.parametrize(
    ("turns", "wanted"),
    [([], [[0, 1, 2]] * 4), ([2], [[0], [0], [1, 2], [1, 2]]), ([1, 2, 9], [[0], [1], [1], [2]])],
)
def test_scffs_layers_take_their_turns(turns, wanted):
    learner = made("scff", turns=turns)
    for layers in wanted:
        pairs = zip(stepped(learner).layers, learner.layers, strict=True)
        assert [n for n, (old, new) in enumerate(pairs) if not torch.equal(old.weight, new.weight)] == layers


def test_scffs_rate_falls_from_the_start_of_a_layers_turn():
    learner, rates = made("scff", turns=[3, 9], fall_every=[2], rate_falls=[0.5]), []
    for number in (0, 0, 0, 1, 1, 1):
        stepped(learner)
        rates.append(learner.optimiser.param_groups[number]["lr"])
    assert rates == pytest.approx([0.01, 0.01, 0.005, 0.002, 0.002, 0.001])


def test_lpl_is_a_predictive_a_hebbian_and_a_decorrelating_term_within_each_layer():
    before = stepped(learner := made("lpl"))
    maps = [by_channel(FIRST), by_channel(SECOND)]
    for old, new in zip(before.layers, learner.layers, strict=True):
        maps = [old(one.detach()) for one in maps]
        z = [one.mean((2, 3)) for one in maps]
        units = z[0].shape[1]
        for own, other in (z, z[::-1]):
            centred, covariance = own - own.mean(0), own.T.cov()
            predictive = 2 * (own - other) / (6 * units)
            hebbian = -centred / (own.var(0) + 1e-4) / (5 * units)
            lateral = 20 * centred @ (covariance * (1 - torch.eye(units))) / (5 * units * (units - 1))
            own.backward((predictive + hebbian + lateral).detach())
        assert_close(new.weights.weight.grad, old.weights.weight.grad, rtol=1e-5, atol=1e-6)


def toy_neuron(spread, **options):
    """The paper's figure 2: two clusters at x = ±1, and a pair of inputs shares its cluster but not its y."""
    loss, weight = LatentPredictive(**options).loss, torch.tensor([[0.3], [0.3]], requires_grad=True)
    optimiser = torch.optim.SGD([weight], 0.02, weight_decay=0.15)
    centres = torch.tensor([[1.0, 0], [-1, 0]]).repeat(100, 1)
    for pair in centres + torch.randn(600, 2, 200, 2) * torch.tensor([0.1, spread]):
        optimiser.zero_grad()
        loss(*(pair @ weight)).backward()
        optimiser.step()
    return weight.detach().flatten().abs()


@pytest.mark.parametrize("spread", [0.5, 2, 4])
def test_lpl_finds_the_predictable_direction_even_where_it_has_the_less_variance(spread):
    x, y = toy_neuron(spread)
    assert x > 1 and y < 0.05 * x


def test_without_prediction_it_finds_the_most_variance_and_without_the_hebbian_term_it_falls_silent():
    (x, y), silent = toy_neuron(4, predictive=0), toy_neuron(4, hebbian=0)
    assert y > 1 and x < 0.1 * y and silent.max() < 0.05


def test_the_schedules():
    assert [cooled(taken, 8) for taken in (0, 4, 6, 8, 99)] == [1, 1, 0.5, 0, 0]
    found = [annealed(taken, 100, 0.1, 1, 1.1, 0.1) for taken in (0, 5, 10, 55, 100, 999)]
    assert found == pytest.approx([1, 1.05, 1.1, 0.6, 0.1, 0.1])
    assert cooled(99, None) == annealed(99, None, 0.1, 0, 2, 0) == 1


@settings(max_examples=60, deadline=None)
@given(st.sampled_from(FORMS), st.tuples(*[st.integers(1, 7)] * 3), st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_any_shape_batch_and_depth_will_do_and_so_will_blank_images(form, shape, count, depth, blank):
    learner = made(form[0], shape, **form[1], widths=[3, 1, 2, 2][:depth])
    views = list(randn(learner.views, count, *shape) * (not blank))
    for _ in range(2):
        learner.train().learn(views, LABELS[:count])
    outputs = learner.eval().features(views[0])
    assert all(one.isfinite().all() for one in (*outputs, *learner.state_dict().values()))
    assert {len(one) for one in outputs} == {count}


@pytest.mark.parametrize(("name", "options"), FORMS)
def test_it_keeps_the_contract_and_so_resumes_exactly(name, options):
    check_learner({"name": name, "widths": [6, 5, 4], **options}, Registry())


@pytest.mark.plots
@pytest.mark.parametrize("name", NAMES)
def test_it_runs_beside_all_three_controls_and_gives_a_model(name, hpca, npz, tmp_path):
    study = f"conditions:\n  a: {{learner: {{name: {name}, widths: [8, 8, 8]}}, readout.epochs: 2}}\n  a-none:"
    flags = "--data", npz, f"--out={tmp_path / 'out'}", "--seeds=1", "--device=cpu", "--keep-models"
    outcome = hpca("run", written("s.yaml", study), *flags, *(f"--only=a{end}" for end in ENDS))
    assert outcome.status == 0, outcome.err
    folder = RunFolder(tmp_path / "out")
    learned, untrained, matched, blind = (folder.record(f"a{end}", 0) for end in ENDS)
    assert min(learned.weight_change) > 0 and min(blind.weight_change) > 0 and max(untrained.weight_change) == 0
    assert max(matched.angle) < 1e-3 and blind.weight_change != learned.weight_change
    images, labels = stripes(30, seed=1)
    scores = load_model(folder.model_path("a", 0)).predict_proba(images)
    assert 100 * np.mean(scores.argmax(1) == labels) == pytest.approx(learned.accuracy)


def test_the_rule_and_the_learner_of_one_name_are_two_things():
    rule, learner = (resolve([changes({key: "forward-forward"}, "test")]).settings for key in ("rule", "learner"))
    assert (rule.learner_name, rule.learner) == ("layerwise", None)
    assert (learner.learner_name, learner.layers, learner.supervised) == ("forward-forward", (), True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{"widths": []}, {"widths": [4, 0]}, {"rate": -1}])
def test_bad_options_are_refused_by_name(name, options):
    with pytest.raises(HpcaError, match=next(iter(options))):
        made(name, **options)


@pytest.mark.parametrize("name", NAMES)
def test_the_page_has_every_option_with_its_default(name):
    page = (PROJECT / "docs/learners.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", page.split(f"## {name}\n")[1].split("\n## ")[0], re.MULTILINE)
    options = Registry().choose_learner(name, {}).options
    assert dict(rows) == {key: as_text(value) for key, value in options.items()}
