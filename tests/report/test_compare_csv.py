"""`hpca compare` on tables as people and spreadsheets save them."""

from pathlib import Path

import pytest

TABLE = "condition,seed,accuracy\na,2,85.5\nb,0,80.5\na,0,81.5\nb,1,81.5\na,1,83.5\nb,2,82.5\n"
SAVED_TABLES = {
    "plain": TABLE,
    "decimal commas": "\ufeff" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "quoted decimal commas": TABLE.replace(",8", ',"8').replace(".5", ',5"'),
    "tabs": TABLE.replace(",", "\t").replace("\n", "\r"),
    "vertical bars": TABLE.replace(",", " | "),
    "title above the header": "sep=;\nMy runs;;\n\n" + TABLE.replace(",", ";") + ";;\n",
    "percent signs": TABLE.replace("condition,seed,accuracy", '"Condition", Seed ,Accuracy').replace(".5", ".5%"),
    "padded seed and empty column": TABLE.replace("a,0,", "a,0.0,").replace("\n", ",\n"),
}


@pytest.fixture
def compare(hpca):
    """Save a text as runs.csv, and compare its conditions `a` and `b`."""

    def run(text, *flags):
        Path("runs.csv").write_bytes(text.encode())
        return hpca("compare", "runs.csv", "a", "b", *flags)

    return run


@pytest.mark.parametrize("text", SAVED_TABLES.values(), ids=SAVED_TABLES)
def test_every_way_to_save_the_table_gives_the_same_result(text, compare):
    result = compare(text, "--json").json()
    expected = {"diff": 2, "t": 3.464102, "df": 2, "p": 0.074180, "effect": 2}
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_an_undefined_statistic_is_null_in_json_and_a_word_in_text(compare):
    single_seed = "condition,seed,accuracy\na,0,3\nb,0,2\n"
    assert compare(single_seed, "--json").json()["p"] is None
    assert "p = undefined" in compare(single_seed).out


def test_a_seed_without_a_partner_is_left_out_with_a_warning(compare):
    outcome = compare(TABLE + "a,7,10\na,8,11\nb,8,\n", "--json")
    assert outcome.json()["diff"] == 2
    assert "seed 7, 8 has no partner" in outcome.err


def test_a_failed_row_is_left_out_with_a_warning(compare):
    with_status = TABLE.replace("\n", ",done\n").replace("accuracy,done", "accuracy,status")
    outcome = compare(with_status + "a,3,0,failed\nb,3,80,done\n", "--json")
    assert outcome.json()["diff"] == 2
    assert "a, seed 3 has the status 'failed'" in outcome.err


def test_a_row_without_a_condition_takes_that_of_the_row_above(compare):
    outcome = compare("condition,seed,accuracy\na,0,81\n,1,83\n,2,85\nb,0,80\n,1,81\n,2,82\n", "--json")
    assert outcome.json()["diff"] == 2
    assert outcome.json()["n"] == 3
    assert "line 3 names no condition" in outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "a,0,70\n", "line 8: a has seed 0 twice"),
        (TABLE + "a,,70\n", "line 8: a has no seed"),
        (TABLE + "a,5,high\n", "line 8: the accuracy 'high'"),
        (TABLE + "a,5,101\n", "line 8: the accuracy '101'"),
        (TABLE + "a,5,81,5\n", "decimal comma"),
        (TABLE.replace("b,", "bb,"), "did you mean 'bb'"),
        (TABLE.replace("b,", "b,1"), "no seed in common"),
        (TABLE.replace("seed", "run"), "no header"),
        (TABLE.replace("accuracy", "accuracy,Seed"), "two columns called seed"),
        ("condition,seed,accuracy,scale\na,0,1,quick\nb,0,2,paper\n", "differ in scale"),
        ("condition,seed,accuracy,dataset\na,0,1,x\na,1,1,y\nb,0,2,x\n", "differ in dataset"),
        ("condition,seed,accuracy,precision\na,0,1,float32\nb,0,2,bfloat16\n", "differ in precision"),
        ("condition,seed,accuracy\na,0,0.81\nb,0,80\n", "a fraction and a percentage"),
    ],
)
def test_a_bad_table_raises_an_error(text, message, compare):
    assert message in compare(text).refusal()
