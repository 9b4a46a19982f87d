"""What a run needs of each of the five published learners."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpca_mode import HpcaError, load_model
from hpca_mode.checks import check_learner
from hpca_mode.config.builtin_names import LEARNERS
from hpca_mode.config.flat_settings import format_value
from hpca_mode.plugins.registry import Registry
from tests.helpers.learner_runs import RUN_FOLDER
from tests.helpers.paths import PROJECT
from tests.helpers.published_learners import LABELS, build_learner
from tests.helpers.samples import randn, stripes, written

#: Each learner with its defaults, and then with the options that take other paths through its code.
VARIANTS = [
    *((name, {}) for name in LEARNERS),
    ("feedback-alignment", {"convolutional": True, "steps": 4}),
    ("feedback-alignment", {"convolutional": True, "feedback": "direct"}),
    ("predictive-coding", {"convolutional": True, "incremental": False, "steps": 4}),
    ("scff", {"convolutional": False, "positives": "views", "turns": [1, 2], "fall_every": [1]}),
]


@pytest.mark.medium
@settings(max_examples=60, deadline=None)
@given(
    variant=st.sampled_from(VARIANTS),
    shape=st.tuples(st.integers(1, 7), st.integers(1, 7), st.integers(1, 7)),
    batch_size=st.integers(1, 3),
    depth=st.integers(1, 4),
    is_blank=st.booleans(),
)
def test_it_stays_finite_for_any_shape_batch_size_and_depth(variant, shape, batch_size, depth, is_blank):
    name, options = variant
    learner = build_learner(name, shape, **options, widths=[3, 1, 2, 2][:depth])
    views = randn(learner.views, batch_size, *shape)
    if is_blank:
        views.zero_()
    for _ in range(2):
        learner.learn(list(views), LABELS[:batch_size])

    assert all(tensor.isfinite().all() for tensor in learner.state_dict().values())
    for output in learner.eval().features(views[0]):
        assert output.isfinite().all()
        assert len(output) == batch_size


@pytest.mark.medium
@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_it_passes_the_check_and_so_resumes_exactly(name, options):
    check_learner({"name": name, "widths": [6, 5, 4], **options}, Registry())


@pytest.mark.medium
@pytest.mark.plots
@pytest.mark.parametrize("name", LEARNERS)
def test_it_runs_beside_all_three_controls_and_gives_a_model(name, hpca, npz):
    study = f"conditions:\n  a: {{learner: {{name: {name}, widths: [8, 8, 8]}}, readout.epochs: 2}}\n  a-none:"
    conditions = ["a", "a-none", "a-matched", "a-blind"]
    flags = ["--data", npz, "--out=out", "--seeds=1", "--device=cpu", "--keep-models"]
    outcome = hpca("run", written("s.yaml", study), *flags, *(f"--only={condition}" for condition in conditions))
    assert outcome.status == 0, outcome.err

    trained, untrained, matched, blind = (RUN_FOLDER.read_record(condition, 0) for condition in conditions)
    assert min(trained.weight_change) > 0
    assert max(untrained.weight_change) == 0
    assert max(matched.angle) < 1e-3
    assert min(blind.weight_change) > 0
    assert blind.weight_change != trained.weight_change

    images, labels = stripes(30, seed=1)
    probabilities = load_model(RUN_FOLDER.model_path("a", 0)).predict_proba(images)
    assert 100 * np.mean(probabilities.argmax(1) == labels) == pytest.approx(trained.accuracy)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(("option", "value"), [("widths", []), ("widths", [4, 0]), ("rate", -1)])
def test_the_error_for_a_bad_option_names_it(name, option, value):
    with pytest.raises(HpcaError, match=option):
        build_learner(name, **{option: value})


@pytest.mark.parametrize("name", LEARNERS)
def test_the_docs_list_every_option_with_its_default(name):
    page = (PROJECT / "docs/learners.md").read_text("utf-8")
    section = page.split(f"## {name}\n")[1].split("\n## ")[0]
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.MULTILINE))
    options = Registry().choose_learner(name, {}).options
    assert documented == {option: format_value(value) for option, value in options.items()}
