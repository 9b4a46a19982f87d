"""Names with accents, in any encoding."""

import json
import os
import subprocess
import sys

import pytest

from hpca_mode.support.files import PACKAGE
from tests.helpers.image_files import ROOT, load, save_images, save_numbered_images
from tests.helpers.image_tables import write_table


@pytest.mark.medium
def test_class_folders_in_any_encoding_can_be_run(tiny_run):
    latin_1_name = os.fsdecode(b"b\xe4r")
    save_images(ROOT, "train/caf\u00e9/1.png", f"train/{latin_1_name}/1.png", "test/cafe\u0301/1.png")
    assert load(ROOT).classes == ("b\\xe4r", "café")
    assert tiny_run("softhebb", "--only=softhebb", "--data", ROOT).status == 0


@pytest.mark.slow
def test_accents_survive_a_manifest_under_an_ascii_locale():
    save_numbered_images(12, "café/{}.png")
    write_table("file,label", (f"café/{n}.png,{['bär', 'éléphant'][n % 2]}" for n in range(12)))
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = os.environ | ascii_locale | {"PYTHONPATH": str(PACKAGE.parent)}

    def run_hpca_data(*arguments):
        command = [sys.executable, "-m", "hpca_mode", "data", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    run_hpca_data(ROOT, "--manifest=m.csv")
    run_hpca_data("m.csv")
    assert json.loads(run_hpca_data("m.csv", "--json"))["train"] == {"bär": 5, "éléphant": 5}
