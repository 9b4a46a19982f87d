"""The headings and captions say how many labels the readout had."""

from pathlib import Path

import pytest

from hpca_mode.report.captions import write_heading
from tests.helpers.made_up_trials import (
    BUILTIN_RULE,
    load_section,
    make_conditions,
    with_label_limit,
    write_folder,
    write_single_rule_folder,
)


@pytest.mark.medium
def test_a_limit_on_the_labels_appears_in_the_heading_the_page_and_the_captions(hpca):
    write_single_rule_folder(with_label_limit(BUILTIN_RULE, 10), "matched")
    assert "10 labels per class" in hpca("report", "out").out.strip().splitlines()[0]
    assert "with only 10 labels per class" in Path("out/report/index.html").read_text()
    for name in ("summary.md", "summary.tex", "verdicts.md", "verdicts.tex"):
        assert "10 labels per class" in Path("out/report", name).read_text().splitlines()[0]


def test_a_limit_that_only_some_conditions_have_names_them():
    conditions = make_conditions("a", BUILTIN_RULE)
    conditions |= make_conditions("few", with_label_limit(BUILTIN_RULE, 1), "matched")
    heading = write_heading(load_section(write_folder("out", conditions, records=[])))
    assert "quick scale. The readout has only 1 label per class in few." in heading
