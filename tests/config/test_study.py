import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.config.changes import KEYS, from_flags
from hpca_mode.config.study import Context
from hpca_mode.config.study_file import bundled, load_study
from hpca_mode.errors import HpcaError
from hpca_mode.report.analysis import paper_figures
from hpca_mode.runs.describe import remarks
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.samples import condition

MINE = "conditions:\n  no:\n    rule: hpca\n    hebbian:\n      rate: 1e-3  # é\n"


def study_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return str(tmp_path / "mine.yaml")


@pytest.mark.parametrize("name", bundled())
def test_every_bundled_condition_and_control_resolves_on_every_protocol(name):
    study = load_study(name)
    for protocol in ("cifar10", "mnist", "stl10"):
        for quick in (False, True):
            for one in study.entries:
                assert study.resolve(one, Context(protocol, quick)).settings.has_rule != one.endswith("-none")
                assert (
                    not study.entries[one]
                    or not study.resolve(f"{one}-none", Context(protocol, quick)).settings.has_rule
                )


def test_every_row_of_the_paper_is_a_condition():
    listed = {name for study in bundled() for name in load_study(study).entries}
    assert {name for rows in paper_figures().values() for name in rows} <= listed


def test_controls_that_come_out_the_same_are_equal():
    assert condition("softhebb-none") == condition("softhebb-hpca-none") == condition("softhebb-global-rate-none")
    assert (
        condition("modular-bcm-crop-none")
        == condition("modular-hpca-competitive-none")
        != condition("modular-hpca-none")
    )
    assert condition("lc-none") == condition("lc-per-sample-none") != condition("fc-none")


def test_the_protocols_choices():
    assert (condition("modular-bcm").layers[0].lateral, condition("modular-hpca").layers[0].lateral) == (True, False)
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
    assert study.resolve("no", Context("cifar10", False)).settings.layers[2].rate == 0.001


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
        (MINE + "format: 3\n", "upgrade"),
        (MINE + "seeds: !!python/object/apply:os.getpid []\n", "constructor"),
        (MINE + "#" * 2**20, "limit"),
        ("[" * 5000, "not YAML"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
        ("format: &itself [*itself]", "aliases expand"),
        ("", "not a study"),
        (
            MINE + "    layers: [{kind: conv, channels: 4}, {kind: cnov}]\n",
            "layer 2: unknown kind 'cnov'; did you mean 'conv'",
        ),
        (MINE + "    layers: [{kind: conv}]\n", "layer 1: channels must be given"),
        (MINE + "    layers: [{channels: 4, strid: 2}]\n", "layer 1: unknown key 'strid'; did you mean 'stride'"),
        (MINE + "    layers: [{kind: dense, channels: 4, pool: max4}]\n", "layer 1: a dense layer .* takes no pool"),
        (MINE + "    layers: [{channels: 4, rule: {name: krotov, detla: 1}}]\n", "layer 1: .* did you mean 'delta'"),
        (
            MINE + "    layers: [{channels: 4, rule: {name: krotov, rank: 1}}]\n",
            "layer 1: the rule krotov: rank is '1'",
        ),
        (MINE + "    layers: []\n", "must be a list of layers"),
        (MINE + "    layers.4.channels: 8\n", "numbered 1 to 3"),
        (MINE + "evaluate: {a: {readout: rigde}}\n", "did you mean 'ridge'"),
        (MINE + "evaluate: {a: {at: [0.5, 2]}}\n", "evaluation a: at"),
        (MINE + "evaluate: {protocol: {}}\n", "another name"),
        (MINE + "tune: {conditions: {no: {hebbian.rate: {log: [0, 1]}}}}\n", "above 0 for `log`"),
        (MINE + "tune: {conditions: {no: {hebbian.rate: {linear: [2, 1]}}}}\n", "lower end first"),
        (MINE + "tune: {conditions: {no: {hebbian.rate: 3}}}\n", "takes a list of values"),
        (MINE + "tune: {conditions: {no: {data.split: [test]}}}\n", "cannot be tuned"),
        (MINE + "tune: {conditions: {nO: {hebbian.rate: [1]}}}\n", "did you mean 'no'"),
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
        assert (
            load_study("softhebb")
            .resolve("softhebb", Context("cifar10", True, from_flags([f"{key}={value}"])))
            .settings
        )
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
    assert "24 conditions × 10 seeds" in outcome.out and "local.units: 20000" in outcome.out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--sclae"], ["run", "softheb"]])
def test_help_and_mistakes_import_no_torch(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hpca_mode", *arguments], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not {"torch", "pandas", "scipy"} & imported


def test_keys_with_nothing_after_them_say_nothing(tmp_path):
    assert make_plan(Request(study_file(tmp_path, "description:\ncompare:\nsettings:\n" + MINE))).names == [
        "no",
        "no-matched",
    ]


@pytest.mark.parametrize(
    ("study", "name", "change"),
    [
        ("modular", "modular-hpca", "network.excitation=2"),
        ("beyond", "hpca-sparse", "hebbian.step=plain"),
        ("beyond", "hpca-sparse", "hebbian.epochs=3"),
        ("softhebb", "softhebb", "activity=sparse"),
        ("softhebb", "softhebb", "patches.whitening=none"),
        ("softhebb", "softhebb-hpca", "noise_sd=0.3"),
    ],
)
def test_a_key_without_effect_is_named_with_its_condition(study, name, change, hpca):
    outcome = hpca("run", study, "--only", name, "--set", change, "--dry-run")
    assert outcome.status == 0 and f"{change.split('=')[0]} has no effect on {name}" in outcome.err


@pytest.mark.parametrize("study", bundled())
def test_keys_with_effect_get_no_warning(study):
    assert not remarks(make_plan(Request(study, "paper", changes=["readout.rate=0.02"])))[1:]


@pytest.mark.parametrize(
    "text",
    [
        "conditions: {a: {activity: sparse}, b: {activity: competitive}}",
        "conditions: {a: {}}\ntune: {conditions: {a: {activity: [sparse, linear]}}}",
    ],
)
def test_a_sweep_over_a_key_without_effect_is_refused(text, hpca, tmp_path):
    assert (
        "activity" in (refusal := hpca("run", study_file(tmp_path, text), "--dry-run").refusal())
        and "no effect" in refusal
    )


def test_layers_take_their_own_rules_and_later_keys_reach_them(tmp_path):
    text = """conditions:
      a:
        rule: oja
        layers: [{channels: 4, rule: {name: krotov, delta: 0.1}}, {kind: dense, channels: 5}]
      b: {reference: a, rule.delta: 0.2, layers.2.channels: 7}"""
    first, second = load_study(study_file(tmp_path, text)).resolve("b", Context("cifar10", False)).settings.layers
    assert (first.rule.name, first.rule.options["delta"], second.rule.name, second.channels) == (
        "krotov",
        0.2,
        "oja",
        7,
    )
