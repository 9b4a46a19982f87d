"""The verdicts of real runs, as `hpca report --json` gives them."""

import pytest

from tests.helpers.runs import OUT
from tests.helpers.samples import written

pytestmark = pytest.mark.medium

TUNED_STUDY = """
conditions:
  tuned: {}
  heir: {reference: tuned, preprocessing: common}
  fixed: {rule: hpca}
tune: {trials: 2, conditions: {tuned: {hebbian.rate: [0.01, 0.1]}}}
"""


def test_settings_that_were_chosen_on_the_scored_images_get_no_verdict(tiny_run, hpca):
    outcome = tiny_run(written("s.yaml", TUNED_STUDY), "--set=data.split=validation", "--seeds=2")
    tuned, heir, fixed = hpca("report", OUT, "--json").json()["verdicts"]
    for verdict in (tuned, heir):
        assert verdict["interval"] is None
        assert "chosen on these images" in verdict["reason"]
    assert "chosen on these images" not in fixed["reason"]
    assert "heir (chosen on these images)" in outcome.out


def test_a_shared_control_has_the_same_name_in_every_output(tiny_run, hpca):
    outcome = tiny_run("softhebb", "--only=softhebb-none", "--only=softhebb-hpca", "--only=softhebb-hpca-none")
    (verdict,) = hpca("report", OUT, "--json").json()["verdicts"]
    assert verdict["control"] == "softhebb-none"
    assert ",softhebb-none," in (OUT / "report/summary.csv").read_text()
    assert "softhebb-none" in outcome.out.split("Verdict")[1]
