import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.errors import HpcaError
from hpca_mode.report.analysis import paper_figures
from hpca_mode.runs.plan import Request, make_plan
from hpca_mode.spec.resolve import KEYS, from_flags
from hpca_mode.spec.study_file import bundled, load_study
from tests.samples import condition

MINE = "conditions:\n  no:\n    rule: hpca\n    hebbian:\n      rate: 1e-3  # é\n"


def study_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return str(tmp_path / "mine.yaml")


@pytest.mark.parametrize("name", bundled())
def test_every_bundled_condition_and_control_resolves_on_every_protocol(name):
    study = load_study(name)
    for protocol in ("cifar10", "mnist", "stl10"):
        for quick in (False, True):
            assert all(
                study.resolve(one, protocol, quick).rule == "none" for one in study.names() if one.endswith("-none")
            )
            assert all(
                study.resolve(one, protocol, quick).rule != "none" for one in study.names() if not one.endswith("-none")
            )


def test_every_row_of_the_paper_is_a_condition():
    listed = {name for study in bundled() for name in load_study(study).entries}
    assert {name for rows in paper_figures().values() for name in rows} <= listed


def test_controls_that_come_out_the_same_are_equal():
    assert condition("softhebb-none") == condition("softhebb-hpca-none") == condition("softhebb-global-rate-none")
    assert condition("modular-bcm-none") == condition("modular-hpca-competitive-none") != condition("modular-hpca-none")
    assert condition("lc-none") == condition("lc-per-sample-none") != condition("fc-none")


def test_the_protocols_choices():
    assert (condition("modular-bcm").network.lateral, condition("modular-hpca").network.lateral) == (True, False)
    assert [condition("modular-hpca", data).augmentation for data in ("cifar10", "mnist", "stl10")] == [
        "crop-flip",
        "none",
        "crop-flip",
    ]
    assert [condition(name, "stl10").hebbian.images for name in ("softhebb", "modular-bcm")] == [
        "unlabelled",
        "labelled",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_study_as_editors_save_it(encoding, ending, tmp_path):
    study = load_study(study_file(tmp_path, MINE.replace("\n", ending), encoding))
    assert study.resolve("no", "cifar10", False).hebbian.rate == (0.001,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINE + "      rate: 2\n", "line 6: the key 'rate' is given twice"),
        (MINE + "    hebbian.rate: 2\n", "'hebbian.rate' is given twice"),
        (MINE + "    learing_rate: 0.1\n", "unknown key 'learing_rate'; did you mean '.*rate'"),
        (MINE + "    referenc: x\n", "did you mean 'reference'"),
        (MINE.replace("1e-3", "-1"), "hebbian.rate is '-1'.*greater than or equal to 0"),
        (MINE.replace("1e-3", "0,1"), "write a decimal as 0.5"),
        (MINE.replace("1e-3", "nan"), "finite"),
        (MINE.replace("1e-3", "[1, 2]"), "2 values for 3 layers"),
        (MINE.replace("hpca", "hcpa"), "unknown rule 'hcpa'; did you mean 'hpca'"),
        (MINE.replace("  no", "\tno"), "spaces, not tabs"),
        (MINE + "    local.units: 5\n", "does not apply"),
        (MINE + "    reference: nope\n", "unknown condition 'nope'"),
        (MINE + "  NO:\n", "already a condition"),
        (MINE + "compare: {x: [[no, softheb]]}\n", "did you mean 'softhebb'"),
        (MINE + "condition: 1\n", "did you mean 'conditions'"),
        (MINE + "format: 2\n", "upgrade"),
        (MINE + "seeds: !!python/object/apply:os.getpid []\n", "constructor"),
        (MINE + "#" * 2**20, "limit"),
        ("[" * 5000, "not YAML"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
        ("format: &itself [*itself]", "aliases expand"),
        ("", "not a study"),
        *[(MINE.replace("no:", f"'{name}':"), "condition name") for name in ("<b>x</b>", "=1+1", "../x")],
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_study_is_refused_with_its_file(text, message, tmp_path):
    with pytest.raises(HpcaError, match=f"mine.yaml.*{message}"):
        make_plan(Request(study_file(tmp_path, text)))


def test_references_in_a_circle(tmp_path):
    with pytest.raises(HpcaError, match="circle"):
        make_plan(Request(study_file(tmp_path, "conditions: {a: {reference: b}, b: {reference: a}}")))


@given(
    st.sampled_from(KEYS),
    st.sampled_from(["0", "-1", "x", "[]", "[1]", "{a: b}", "null", "1e999", "true", "[[1]]", "'", "!!int x"]),
)
def test_any_value_is_taken_or_refused_in_one_line(key, value):
    try:
        assert load_study("softhebb").resolve("softhebb", "cifar10", True, from_flags([f"{key}={value}"]))
    except HpcaError as error:
        assert "\n" not in str(error) and "--set" in str(error)


def test_the_scale_is_custom_once_a_setting_is_changed(tmp_path):
    assert make_plan(Request("softhebb", "paper", changes=["readout.epochs=50"])).scale == "paper"
    assert make_plan(Request("softhebb", "paper", changes=["readout.epochs=5"])).scale == "custom"
    assert make_plan(Request(study_file(tmp_path, "extends: softhebb\n" + MINE))).scale == "quick"
    assert make_plan(Request(study_file(tmp_path, MINE.replace("no:", "softhebb-hpca:")), "paper")).scale == "custom"


@pytest.mark.parametrize(
    ("arguments", "wrong", "nearest"),
    [
        (["softheb"], "softheb", "softhebb"),
        (["softhebb", "--only", "softhebb-hcpa"], "softhebb-hcpa", "softhebb-hpca"),
        (["softhebb", "--set", "readout.epoch=3"], "readout.epoch", "readout.epochs"),
        (["softhebb", "--set", "activity=lineer"], "lineer", "linear"),
        (["softhebb", "--set", "network.pool=[max4,max4,avg3]"], "avg3", "avg"),
        (["softhebb", "--scale", "papr"], "papr", "paper"),
        (["softhebb", "--data", "cifar"], "cifar", "cifar10"),
    ],
)
def test_an_unknown_name_gets_one_line_with_the_nearest(arguments, wrong, nearest, hpca):
    outcome = hpca("run", *arguments)
    assert f"'{wrong}'; did you mean '{nearest}" in outcome.refusal() and outcome.err.count("\n") == 1


def test_a_dry_run_writes_and_downloads_nothing(hpca, tmp_path):
    outcome = hpca("run", "local", "--scale=paper", "--dry-run")
    assert "13 conditions × 10 seeds" in outcome.out and "local.units: 20000" in outcome.out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--sclae"], ["run", "softheb"], ["run", "local", "--dry-run"]]
)
def test_help_and_mistakes_import_no_torch(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hpca_mode", *arguments], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not {"torch", "pandas", "scipy"} & imported
