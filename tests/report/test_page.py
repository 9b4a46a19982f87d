"""The report's HTML page."""

import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hpca_mode.report.write import write_report
from tests.helpers.made_up_trials import (
    USER_LEARNER,
    WHITENING_RULE,
    load_section,
    make_conditions,
    make_trials,
    write_folder,
    write_single_rule_folder,
)
from tests.helpers.report_folders import copy_run_with_awkward_names, copy_stored_run

pytestmark = pytest.mark.medium

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--dump-dom",
]
#: A script that puts the right-most edge of anything in a frame into the frame's title.
MEASURE_RIGHT_EDGE = (
    "this.title = Math.max(...[...this.contentDocument.body.querySelectorAll('*')]"
    ".map(element => element.getBoundingClientRect().right))"
)


def render(folder):
    return write_report([load_section(folder)], Path("report")).read_text()


def test_the_page_opens_with_the_verdicts():
    page = render(copy_stored_run(1))
    assert page.index("softhebb-hpca is undecided: ") < page.index("<h2>")
    assert re.findall("<h2>(.*?)<", page)[:3] == ["What was run", "Verdict", "Accuracy of every seed"]
    assert page.count('title="seed') == 4


@pytest.mark.plots
def test_the_page_embeds_its_images_and_has_no_script():
    page = render(copy_stored_run(1))
    assert "Activation maximisation" in page
    assert "Learning curves" in page
    assert set(re.findall('(?:src|href)="(.{5})', page)) == {"data:"}
    assert "<script" not in page


def test_the_names_of_the_study_and_the_learner_are_shown_as_text():
    learner = USER_LEARNER.learner.model_copy(update={"options": {"mode": "<i>"}})
    conditions = make_conditions("a", USER_LEARNER.model_copy(update={"learner": learner}), title="<b>Mine")
    page = render(write_folder("out", conditions, make_trials("a", [60, 61]), study="<u>study"))
    assert "<h1>Study: &lt;u&gt;study" in page
    assert "The model mine.py:Net" in page
    assert "mode=&lt;i&gt;" in page
    assert "&lt;b&gt;Mine." in page


def test_the_page_defines_both_accuracies_and_only_the_controls_that_were_run():
    page = render(write_single_rule_folder(WHITENING_RULE, "matched", "plain"))
    assert re.findall("<dt>(.*?)</dt>", page) == ["a", "Balanced accuracy, ridge", "Accuracy", "-matched", "-plain"]


@pytest.mark.slow
@pytest.mark.plots
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_nothing_is_cut_off_on_a_laptop_or_a_phone(tmp_path):
    widths = 375, 800, 1100, 1200, 1440
    page = html.escape(render(copy_run_with_awkward_names()))
    frames = [f'<iframe style="width:{n}px" srcdoc="{page}" onload="{MEASURE_RIGHT_EDGE}"></iframe>' for n in widths]
    frames_path = tmp_path / "frames.html"
    frames_path.write_text('<meta charset="utf-8">' + "".join(frames), "utf-8")

    command = ["chromium", *CHROMIUM_FLAGS, f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # It does not start as root otherwise.
    process = subprocess.run([*command, frames_path.as_uri()], capture_output=True, text=True, timeout=120)

    right_edges = re.findall(r'title="([\d.]+)"></iframe>', process.stdout)
    for right_edge, width in zip(right_edges, widths, strict=True):
        assert 200 < float(right_edge) <= width
