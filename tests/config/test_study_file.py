"""A study file is read as editors save it, and a mistake in it is reported with the file's name."""

from pathlib import Path

import pytest

from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import load_study
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.samples import written

STUDY = "conditions:\n  no:\n    rule: hpca\n    hebbian:\n      rate: 1e-3  # é\n"


def plan_study(text, scale="quick"):
    return make_plan(Request(written("mine.yaml", text), scale))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_any_usual_encoding_and_line_ending_is_read(encoding, line_ending):
    Path("mine.yaml").write_bytes(STUDY.replace("\n", line_ending).encode(encoding))
    settings = load_study("mine.yaml").resolve("no", ResolveContext(Registry())).settings
    assert settings.layers[2].rate == 0.001


@pytest.mark.medium
def test_a_key_without_a_value_counts_as_absent():
    assert plan_study("description:\ncompare:\nsettings:\n" + STUDY).names == ["no", "no-matched"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + "      rate: 2\n", "line 6: the key 'rate' is given twice"),
        (STUDY + "    hebbian.rate: 2\n", "'hebbian.rate' is given twice"),
        (STUDY + "    learing_rate: 0.1\n", "unknown key 'learing_rate'; did you mean '.*rate'"),
        (STUDY + "    referenc: x\n", "did you mean 'reference'"),
        (STUDY.replace("1e-3", "-1"), "hebbian.rate is '-1'.*greater than or equal to 0"),
        (STUDY.replace("1e-3", "0,1"), "write a decimal as 0.5"),
        (STUDY.replace("1e-3", "nan"), "finite"),
        (STUDY.replace("1e-3", "[1, 2]"), "2 values for 3 layers"),
        (STUDY.replace("hpca", "hcpa"), "unknown rule 'hcpa'; did you mean 'hpca'"),
        (STUDY.replace("  no", "\tno"), "spaces, not tabs"),
        (STUDY + "    local.units: 5\n", "does not apply"),
        (STUDY + "    reference: nope\n", "unknown condition 'nope'"),
        (STUDY + "  NO:\n", "already a condition"),
        (STUDY + "compare: {x: [[no, softheb]]}\n", "did you mean 'softhebb'"),
        (STUDY + "condition: 1\n", "did you mean 'conditions'"),
        (STUDY + "format: 3\n", "upgrade"),
        (STUDY + "seeds: !!python/object/apply:os.getpid []\n", "constructor"),
        (STUDY + "#" * 2**20, "limit"),
        ("[" * 5000, "not YAML"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
        ("format: &itself [*itself]", "aliases expand"),
        ("", "not a study"),
        (
            STUDY + "    layers: [{kind: conv, channels: 4}, {kind: cnov}]\n",
            "layer 2: unknown kind 'cnov'; did you mean 'conv'",
        ),
        (STUDY + "    layers: [{kind: conv}]\n", "layer 1: channels must be given"),
        (STUDY + "    layers: [{channels: 4, strid: 2}]\n", "layer 1: unknown key 'strid'; did you mean 'stride'"),
        (STUDY + "    layers: [{kind: dense, channels: 4, pool: max4}]\n", "layer 1: a dense layer .* takes no pool"),
        (STUDY + "    layers: [{channels: 4, rule: {name: krotov, detla: 1}}]\n", "layer 1: .* did you mean 'delta'"),
        (
            STUDY + "    layers: [{channels: 4, rule: {name: krotov, rank: 1}}]\n",
            "layer 1: the rule krotov: rank is '1'",
        ),
        (STUDY + "    layers: []\n", "must be a list of layers"),
        (STUDY + "    layers.4.channels: 8\n", "numbered 1 to 3"),
        (STUDY + "evaluate: {a: {readout: rigde}}\n", "did you mean 'ridge'"),
        (STUDY + "evaluate: {a: {at: [0.5, 2]}}\n", "evaluation a: at"),
        (STUDY + "evaluate: {protocol: {}}\n", "another name"),
        (STUDY + "tune: {conditions: {no: {hebbian.rate: {log: [0, 1]}}}}\n", "above 0 for `log`"),
        (STUDY + "tune: {conditions: {no: {hebbian.rate: {linear: [2, 1]}}}}\n", "lower end first"),
        (STUDY + "tune: {conditions: {no: {hebbian.rate: {linear: [0, inf]}}}}\n", "takes a list of values"),
        (STUDY + "tune: {conditions: {no: {hebbian.rate: 3}}}\n", "takes a list of values"),
        (STUDY + "tune: {conditions: {no: {data.split: [test]}}}\n", "cannot be tuned"),
        (STUDY + "tune: {conditions: {nO: {hebbian.rate: [1]}}}\n", "did you mean 'no'"),
        *[(STUDY.replace("no:", f"'{name}':"), "condition name") for name in ("<b>x</b>", "=1+1", "../x")],
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_study_is_refused_with_the_name_of_its_file(text, message):
    with pytest.raises(HpcaError, match=f"mine.yaml.*{message}"):
        plan_study(text)


def test_circular_references_are_refused():
    with pytest.raises(HpcaError, match="circle"):
        plan_study("conditions: {a: {reference: b}, b: {reference: a}}")


def test_adding_a_condition_keeps_the_scale():
    assert plan_study("extends: softhebb\n" + STUDY).scale == "quick"


@pytest.mark.medium
def test_redefining_a_bundled_condition_makes_the_scale_custom():
    assert plan_study(STUDY.replace("no:", "softhebb-hpca:"), "paper").scale == "custom"


@pytest.mark.parametrize("line", ["  a:\xa0{rule: oja}", "\xa0\xa0a: {rule: oja}", "  a\xa0: {rule: oja}"])
def test_a_no_break_space_that_breaks_a_key_is_named(line):
    with pytest.raises(HpcaError, match="line 2: it has a no-break space"):
        load_study(written("study.yaml", f"conditions:\n{line}\n"))


def test_a_no_break_space_within_text_is_kept():
    assert "a" in load_study(written("study.yaml", "description: 10\xa0km\nconditions:\n  a: {rule: oja}\n")).entries


def test_the_record_of_a_run_is_not_taken_for_a_study_of_a_later_format():
    path = written("out/run.json", '{"format": 5, "conditions": {}, "backend": "builtin", "environment": {}}')
    with pytest.raises(HpcaError, match="is the record of a run, and not a study"):
        load_study(path)
