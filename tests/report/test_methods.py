"""The methods paragraph."""

from pathlib import Path

import pytest

import hpca_mode
from hpca_mode.report.loading import find_run_folders, load_sections
from hpca_mode.report.methods import write_methods
from hpca_mode.rules.krotov import Krotov
from hpca_mode.rules.oja import Oja
from hpca_mode.rules.softhebb import SoftHebb
from tests.helpers.evaluation_studies import run_study
from tests.helpers.paths import PROJECT

pytestmark = pytest.mark.medium


class Cited(hpca_mode.Rule):
    reference = "Me & <b>you</b> (2027), 100% new"

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state


def read_methods(folder="out"):
    (section,) = load_sections(find_run_folders([Path(folder)]))
    return write_methods(section)


def test_it_gives_the_settings_that_ran_and_cites_only_the_rules_that_did(npz):
    conditions = {
        "a": {"rule": "oja", "hebbian.rate": 0.017, "title": "Oja"},
        "b": {"rule": {"name": "krotov", "delta": 0.23}},
        "c": {"rule": "sanger"},
    }
    run_study(npz, {"few": {"readout": "ridge", "labels_per_class": [2, 5]}}, conditions, only=["a", "b", "a-matched"])
    paragraph, references = read_methods()
    assert references == [Oja.reference, Krotov.reference]
    oja, krotov = paragraph.split("The features of ")[1:]
    assert oja.startswith("Oja were trained with the rule oja")
    assert "learning rate 0.017" in oja
    assert oja.endswith("[1]. ")
    assert "delta 0.23" in krotov
    for phrase in ("60 labelled training images and 30 test images", "6 and 8 channels", "2 and 5 labels per class"):
        assert phrase in paragraph


def test_a_users_reference_stays_text_in_every_format(npz):
    run_study(npz, {}, {"a": {"rule": Cited}}, only="a")
    assert "Me &amp; &lt;b&gt;you" in Path("out/report/index.html").read_text()
    assert r"Me \& \<b\>you" in Path("out/report/methods.md").read_text()
    assert r"100\% new" in Path("out/report/methods.tex").read_text()


def test_a_folder_of_an_earlier_release_cites_its_builtin_rules():
    assert SoftHebb.reference in read_methods(PROJECT / "results/paper/cifar10-softhebb").references
