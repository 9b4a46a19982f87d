import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpca_mode.report.analysis import paper_figures
from hpca_mode.report.statistics import Summary, holm, paired, welch

TABLE = "condition,seed,accuracy\na,2,85.5\nb,0,80.5\na,0,81.5\nb,1,81.5\na,1,83.5\nb,2,82.5\n"


@pytest.mark.parametrize(
    ("name", "diff", "ci", "t", "df", "p", "effect"),
    [
        ("modular-hpca-common", 15.35, (14.25, 16.45), 31.02, 10.14, 2.22e-11, 13.28),
        ("softhebb-hpca-common", 16.87, (15.77, 17.97), 34.13, 10.10, 9.03e-12, 14.62),
    ],
)
def test_the_papers_welch_rows(name, diff, ci, t, df, p, effect):
    found = welch(*(Summary(10, *paper_figures()["cifar10"][row]) for row in (name, "lc-parameter-matched")))
    assert (found.diff, *found.ci) == pytest.approx((diff, *ci), abs=0.01)
    assert found.t == pytest.approx(t, abs=0.1) and found.p == pytest.approx(p, rel=0.05)
    assert (found.df, found.effect) == pytest.approx((df, effect), abs=0.05)


def test_the_papers_holm_values():
    assert holm([1.39e-7, 1.27e-10, 2.57e-6, 0.202, 4.53e-4]) == pytest.approx(
        [5.56e-7, 6.36e-10, 7.71e-6, 0.202, 9.06e-4], rel=0.005, abs=0
    )
    assert holm([0.0376, 2.22e-11, 9.03e-12]) == pytest.approx([0.0376, 4.45e-11, 2.71e-11], rel=0.005, abs=0)
    assert holm([0.6, None, 0.03, 0.04]) == [0.6, None, 0.09, 0.09]


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), min_size=2, max_size=10))
def test_paired_is_scipys_wherever_that_is_defined(pairs):
    a, b = zip(*pairs, strict=True)
    found = paired(dict(enumerate(a)), dict(reversed(list(enumerate(b)))))
    if len({x - y for x, y in pairs}) == 1:
        assert (found.t, found.p, found.ci, found.effect) == (None,) * 4
    else:
        wanted = stats.ttest_rel(a, b)
        assert (found.t, found.p, *found.ci) == pytest.approx(
            (wanted.statistic, wanted.pvalue, *wanted.confidence_interval())
        )


@pytest.fixture
def compare(hpca, tmp_path):
    def run(text, *flags, encoding="utf-8"):
        (tmp_path / "runs.csv").write_bytes(text.encode(encoding))
        return hpca("compare", "runs.csv", "a", "b", *flags)

    return run


@pytest.mark.parametrize(
    "saved",
    [
        TABLE,
        "\ufeff" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        TABLE.replace(",", "\t").replace("\n", "\r"),
        "sep=;\nMy runs;;\n\n" + TABLE.replace(",", ";") + ";;\n",
        TABLE.replace("condition,seed,accuracy", '"Condition", Seed ,Accuracy').replace(".5", ".5%"),
        TABLE.replace("a,0,", "a,0.0,").replace("\n", ",\n"),
    ],
)
def test_a_table_as_spreadsheets_save_it(saved, compare):
    found = compare(saved, "--json").json()
    assert [found[key] for key in ("diff", "t", "df", "p", "effect")] == pytest.approx(
        [2, 3.464102, 2, 0.074180, 2], abs=1e-6
    )


def test_a_seed_without_a_partner_is_left_out_with_a_warning(compare):
    outcome = compare(TABLE + "a,7,10\na,8,11\nb,8,\n", "--json")
    assert outcome.json()["diff"] == 2 and "seed 7, 8 has no partner" in outcome.err


@pytest.mark.parametrize(
    ("a", "b", "diff"), [([0.6, 0.7, 0.8], [0.5, 0.6, 0.7], 0.1), ([1, 2], [1, 2], 0), ([3], [1], 2)]
)
def test_what_is_undefined_says_so(a, b, diff, compare):
    rows = [f"{name},{seed},{value}\n" for name, values in (("a", a), ("b", b)) for seed, value in enumerate(values)]
    text = "condition,seed,accuracy\n" + "".join(rows)
    found = compare(text, "--json").json()
    assert found["diff"] == pytest.approx(diff) and [found[key] for key in ("t", "p", "ci", "effect")] == [None] * 4
    assert "p = undefined" in compare(text).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "a,0,70\n", "line 8: a has seed 0 twice"),
        (TABLE + "a,5,high\n", "line 8: the accuracy 'high'"),
        (TABLE + "a,5,81,5\n", "decimal comma"),
        (TABLE.replace("b,", "bb,"), "did you mean 'bb'"),
        (TABLE.replace("b,", "b,1"), "no seed in common"),
        (TABLE.replace("seed", "run"), "no header"),
        ("condition,seed,accuracy,scale\na,0,1,quick\nb,0,2,paper\n", "never pooled"),
        ("condition,seed,accuracy,dataset\na,0,1,x\na,1,1,y\nb,0,2,x\n", "never pooled"),
        ("condition,seed,accuracy,precision\na,0,1,float32\nb,0,2,bfloat16\n", "differ in precision"),
        ("condition,seed,accuracy\na,0,0.81\nb,0,80\n", "a fraction and a percentage"),
    ],
)
def test_a_bad_table_is_refused(text, message, compare):
    assert message in compare(text).refusal()


def test_a_failed_row_is_left_out_with_a_warning(compare):
    text = TABLE.replace("\n", ",done\n").replace("accuracy,done", "accuracy,status") + "a,3,0,failed\nb,3,80,done\n"
    outcome = compare(text, "--json")
    assert outcome.json()["diff"] == 2 and "a, seed 3 has the status 'failed'" in outcome.err


def test_a_condition_on_a_groups_first_row_only_serves_the_group(compare):
    outcome = compare("condition,seed,accuracy\na,0,81\n,1,83\n,2,85\nb,0,80\n,1,81\n,2,82\n", "--json")
    assert (outcome.json()["diff"], outcome.json()["n"]) == (2, 3) and "line 3 names no condition" in outcome.err
