"""What `hpca report` prints."""

import sys

import pytest

from hpca_mode.cli import results
from tests.helpers.made_up_trials import BUILTIN_RULE, HIGH, LOW, make_conditions, make_trials, write_folder

pytestmark = pytest.mark.medium


def write_rule_with_control():
    records = make_trials("a", HIGH) + make_trials("a-matched", LOW)
    return write_folder("out", make_conditions("a", BUILTIN_RULE, "matched"), records)


def test_a_report_opens_with_the_heading_and_prints_each_sentence_once(hpca):
    write_rule_with_control()
    heading, sentence, *other_lines = filter(None, hpca("report", "out").out.splitlines())
    assert heading.startswith("Study made-up on x")
    assert sentence.startswith("a learns: ")
    assert sentence not in other_lines


def test_a_run_prints_each_verdict_above_the_tables_and_again_at_the_end(tiny_run, hpca):
    output = tiny_run("softhebb", "--only=softhebb", "--only=softhebb-matched", "--seeds=2").out
    (verdict,) = hpca("report", "out", "--json").json()["verdicts"]
    paragraph = f"{verdict['sentence']} {verdict['advice']}".strip()
    assert output.index(paragraph) < output.index("Condition")
    assert output.splitlines()[-1] == paragraph


def test_a_narrow_terminal_shows_only_the_intervals_of_the_verdicts(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    results.report([write_rule_with_control().path], out=None, as_json=False)
    summary, verdicts = capsys.readouterr().out.split("Verdict")
    assert "+10.33" in summary
    assert "+10.33 [" not in summary
    assert "+10.33 [" in verdicts
