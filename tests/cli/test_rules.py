"""The command `hpca rules --check`."""

import pytest

pytestmark = pytest.mark.medium


def test_json_has_null_for_what_is_not_tested_on_a_learner(hpca):
    assert hpca("rules", "--check=backprop", "--json").json()["reads"] == {
        "labels": True,
        "other_responses": None,
        "other_weights": None,
        "other_inputs": None,
        "other_images": None,
        "layers_above": True,
    }


def test_the_text_says_that_a_rule_passes_and_what_it_depends_on(hpca):
    passes, depends, does_not_depend = hpca("rules", "--check=hpca").out.splitlines()
    assert passes == "hpca passes the checks in conv, local, dense and population layers."
    assert depends == "The change of one weight depends on: other units' responses; other weights."
    assert does_not_depend.startswith("The change of one weight does not depend on: the labels;")
