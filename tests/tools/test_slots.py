"""The figures that `make results` takes from the records."""

import json
import shutil
from pathlib import Path

import pytest

from hpca_mode.report.comparisons import compare_conditions
from tests.helpers.paths import PROJECT
from tests.helpers.report_folders import edit_json
from tools import index, picture, slots
from tools.protocol import is_precise_enough
from tools.records import Records, get_precision

RESULTS = PROJECT / "results"


def copy(folder, to):
    """A committed run folder, under results/ of the working folder."""
    return Path(shutil.copytree(RESULTS / folder, Path("results") / to))


def edit(path, **values):
    with edit_json(path) as content:
        content.update(values)


def set_accuracies(folder, condition, by_seed):
    """The condition keeps these seeds and no other."""
    trial = json.loads((folder / f"trials/{condition}.seed0.json").read_text())
    for path in folder.glob(f"trials/{condition}.seed*.json"):
        path.unlink()
    for seed, accuracy in by_seed.items():
        values = trial | {"seed": seed, "accuracy": accuracy}
        (folder / f"trials/{condition}.seed{seed}.json").write_text(json.dumps(values))
    run_spec = json.loads((folder / "run.json").read_text())
    run_spec["conditions"][condition]["seeds"] = list(by_seed)
    (folder / "run.json").write_text(json.dumps(run_spec))


def slot(request):
    opening = f"<!-- results {request} -->"
    closing = "<!-- /results -->"
    filled = slots.fill(f"{opening}stale{closing}", Records(Path("results")))
    return filled.removeprefix(opening).removesuffix(closing)


def test_a_folder_is_found_in_any_group_unless_two_have_its_name():
    set_accuracies(copy("paper/mnist-modular", "beyond/digits"), "modular-bcm", {0: 90, 1: 92, 2: 94})
    assert slot("accuracy digits modular-bcm") == "92.00 ± 2.00 (n = 3)"
    copy("paper/mnist-modular", "paper/digits")
    with pytest.raises(LookupError, match="holds 2"):
        slot("accuracy digits modular-bcm")


def test_folders_pool_their_seeds_and_the_larger_run_gives_a_seed_that_both_hold():
    set_accuracies(copy("paper/mnist-modular", "paper/a-small"), "modular-bcm", {0: 10, 3: 94})
    set_accuracies(copy("paper/mnist-modular", "paper/b-large"), "modular-bcm", {0: 90, 1: 90, 2: 90})
    assert slot("score mnist modular-bcm") == "91.00 ± 2.00 (n = 4)"
    assert slot("accuracy b-large modular-bcm") == "90.00 ± 0.00 (n = 3)"


def test_a_change_of_score_pairs_the_seeds_of_every_folder():
    early = copy("paper/mnist-modular", "paper/early")
    late = copy("paper/mnist-modular", "paper/late")
    for folder, bcm, hpca in (early, {0: 90}, {0: 89}), (late, {1: 92, 2: 94}, {1: 90, 2: 91}):
        set_accuracies(folder, "modular-bcm", bcm)
        set_accuracies(folder, "modular-hpca", hpca)
    # The differences are 1, 2 and 3, and t(0.975, 2) / √3 is 2.48.
    assert slot("score_change mnist modular-bcm modular-hpca") == "+2.00 [-0.48, +4.48]"


def test_the_distance_from_the_paper_counts_the_spread_of_both():
    set_accuracies(copy("paper/mnist-modular", "paper/digits"), "modular-hpca", {0: 96.95, 1: 97.05, 2: 97.15})
    # Against 98.05 ± 0.16, the error is √(0.1²/3 + 0.16²/10) = 0.077, with 5.5 degrees of freedom and t = 2.50.
    assert slot("against_paper mnist modular-hpca") == "-1.00 [-1.19, -0.81]"


def test_a_folder_says_when_it_lacks_the_first_seeds():
    folder = copy("paper/mnist-modular", "paper/digits")
    assert "begin at seed" not in index.group_page(Records(Path("results")), "paper")
    for condition in "modular-bcm", "modular-hpca":
        set_accuracies(folder, condition, {3: 90, 4: 91})
    assert "Its trials begin at seed 3," in index.group_page(Records(Path("results")), "paper")


def test_a_changed_run_gets_a_row_of_its_own_and_is_never_the_conditions_figure():
    set_accuracies(copy("beyond/cifar10-fast", "beyond/plain"), "hpca-fast", {0: 80})
    changed = copy("beyond/cifar10-fast", "beyond/changed")
    set_accuracies(changed, "hpca-fast", {0: 70, 1: 70})
    run_spec = json.loads((changed / "run.json").read_text())
    run_spec["conditions"]["hpca-fast"]["settings"]["readout"]["epochs"] = 1
    edit(changed / "run.json", scale="custom", changes={"readout.epochs": "1"}, conditions=run_spec["conditions"])
    assert slot("score cifar10 hpca-fast") == "80.00 (n = 1)"
    rows = slot("scores cifar10 hpca-fast").strip().splitlines()[2:]
    assert rows[0].startswith("| hpca-fast | 80.00 | 1 | +")
    assert rows[1:] == ["| hpca-fast with readout.epochs=1 | 70.00 ± 0.00 | 2 | no control was run |"]


def test_a_run_in_bfloat16_says_so_and_borrows_no_control_of_another_precision():
    set_accuracies(copy("beyond/cifar10-fast", "beyond/plain"), "hpca-fast", {0: 80})
    halved = copy("beyond/cifar10-fast-no-mirror", "beyond/halved")
    set_accuracies(halved, "hpca-fast", {0: 70, 1: 70})
    run_spec = json.loads((halved / "run.json").read_text())
    run_spec["conditions"]["hpca-fast"]["settings"]["network"]["mirror"] = True
    edit(halved / "run.json", scale="paper", changes={}, precision="bfloat16", conditions=run_spec["conditions"])
    assert slot("score cifar10 hpca-fast") == "80.00 (n = 1)"
    rows = slot("scores cifar10 hpca-fast").strip().splitlines()[2:]
    assert rows[1:] == ["| hpca-fast in bfloat16 | 70.00 ± 0.00 | 2 | no control was run |"]
    edit(Path("results/beyond/plain/run.json"), precision="bfloat16")
    assert "no control" not in slot("scores cifar10 hpca-fast")


@pytest.mark.parametrize(
    ("condition", "accuracy", "outcome"),
    [
        ("modular-bcm", 73.9, "reproduced"),  # The paper has 75.20 ± 0.70, so two SDs reach down to 73.80.
        ("modular-bcm", 73.7, "missed"),
        ("modular-hpca", 69.6, "reproduced"),  # The paper has 70.50 ± 0.59, but this row is held to one point.
        ("modular-hpca", 69.4, "missed"),
    ],
)
def test_when_a_row_is_reproduced(condition, accuracy, outcome):
    folder = "cifar10-modular" if condition == "modular-bcm" else "cifar10-modular-crop-hpca"
    set_accuracies(copy(f"paper/{folder}", "paper/run"), condition, {0: accuracy})
    (row,) = slot("at_the_protocol").strip().splitlines()[2:]
    assert row.startswith(f"| CIFAR-10 | {condition} |")
    assert row.endswith(f"| {accuracy:.2f} | 1 | {outcome} |")


def test_a_row_in_bfloat16_counts_and_says_so_only_for_the_lc_model():
    local = copy("paper/paper-cifar10-local", "paper/local")
    set_accuracies(local, "lc-linear-readout", {0: 57})
    for folder in (local, copy("paper/mnist-modular", "paper/modular"), copy("paper/mnist-local", "paper/digits")):
        edit(folder / "run.json", precision="bfloat16")
    (row,) = slot("at_the_protocol").strip().splitlines()[2:]
    assert row == "| CIFAR-10 | lc-linear-readout | 56.97 ± 0.75 | 57.00 in bfloat16 | 1 | reproduced |"
    assert slot("score cifar10 lc-linear-readout") == "57.00 (n = 1) in bfloat16"
    assert "`modular-hpca`, `fc` on MNIST" in slot("not_run")


@pytest.mark.parametrize(("condition", "scores_the_same"), [("lc-short", True), ("fc-short", False)])
def test_a_model_counts_in_bfloat16_only_if_the_records_show_that_it_scores_the_same(condition, scores_the_same):
    records = Records(RESULTS)
    rounded = records.result("precision-bfloat16", condition)
    exact = records.result("precision-float32", condition)
    assert rounded.settings == exact.settings
    assert (get_precision(rounded), get_precision(exact)) == ("bfloat16", "float32")
    assert all(trial.environment["native_bfloat16"] for trial in rounded.finished_trials)
    comparison = compare_conditions(rounded, exact)
    assert comparison.n == 3
    assert (abs(comparison.diff) <= 0.5) == scores_the_same
    assert is_precise_enough(rounded) == scores_the_same


def test_a_change_between_folders_pairs_one_conditions_seeds():
    set_accuracies(copy("paper/mnist-modular", "paper/a"), "modular-bcm", {0: 91, 1: 94, 2: 97})
    set_accuracies(copy("paper/mnist-modular", "paper/b"), "modular-bcm", {0: 90, 1: 92, 2: 94})
    assert slot("folder_change a b modular-bcm") == "+2.00 [-0.48, +4.48]"


@pytest.mark.parametrize(("images", "is_the_row"), [(7840, True), (7839, False)])
def test_zca_without_its_limit_is_the_protocol_only_with_ten_images_a_value(images, is_the_row):
    path = copy("paper/mnist-modular", "paper/run") / "trials/modular-bcm.seed0.json"
    edit(path, counts=json.loads(path.read_text())["counts"] | {"train_images": images})
    assert ("| modular-bcm |" in slot("at_the_protocol")) == is_the_row


def test_of_two_changed_runs_the_one_with_fewer_changes_gives_the_figure():
    set_accuracies(copy("paper/cifar10-local", "paper/more"), "lc", {0: 10, 1: 10, 2: 10})
    set_accuracies(copy("paper/cifar10-local-pooling", "paper/fewer"), "lc", {0: 50})
    assert slot("score cifar10 lc") == "50.00 (n = 1)"


def test_the_rows_that_are_not_run_follow_the_records():
    copy("paper/mnist-modular", "paper/modular")
    assert slot("not_run") == (
        "every row on CIFAR-10; `softhebb`, `softhebb-hpca`, `fc`, `lc` on MNIST; every row on STL-10"
    )
    assert "reproduced 2 and missed 0" in slot("count")
    assert "no run of 29" in slot("count")
    copy("paper/mnist-local", "paper/local")
    assert "; `softhebb`, `softhebb-hpca` on MNIST;" in slot("not_run")
    assert "reduced or changed run of 2, and no run of 27" in slot("count")


@pytest.mark.medium
def test_a_folders_hours_include_its_tuning_and_count_a_shared_trial_once():
    paths = sorted(copy("league/league", "league/league").glob("**/trials/*.json"))
    for path in paths:
        edit(path, seconds={"hebbian": 2400, "readout": 1200}, same_as="oja" if path == paths[0] else None)
    assert slot("hours league") == f"{len(paths) - 1}.0"


def copy_timed_runs():
    for name in ("fast", "online", "record"):
        copy(f"beyond/cifar10-{name}", f"beyond/cifar10-{name}")
    return Path("results/beyond/cifar10-fast/trials")


@pytest.mark.medium
def test_a_seeds_time_is_given_without_and_with_the_ridge():
    trials = copy_timed_runs()
    edit(trials / "softhebb.seed0.json", seconds={"hebbian": 1000, "features": 600, "readout": 400, "ridge": 300})
    edit(trials / "hpca-fast.seed0.json", seconds={"hebbian": 100, "readout": 400, "ridge": 50})
    table = slot("seed_times")
    assert "| softhebb | 2,000 | 1.00 | 2,300 |" in table
    assert "| hpca-fast | 500 | 0.25 | 550 |" in table


@pytest.mark.medium
def test_times_on_different_hardware_are_not_compared():
    path = copy_timed_runs() / "hpca-fast.seed0.json"
    edit(path, environment=json.loads(path.read_text())["environment"] | {"hardware": "an abacus"})
    with pytest.raises(ValueError, match="different hardware"):
        slot("seed_times")


def test_the_range_of_a_curve_starts_at_the_given_epoch_and_skips_unscored_ones():
    path = copy("paper/mnist-modular", "paper/run") / "trials/modular-bcm.seed0.json"
    edit(path, curves={"accuracy": [10, 52, None, 57, 55]})
    assert slot("accuracy_range run modular-bcm 2") == "52.00 to 57.00"


def test_the_speed_table_shows_the_parts_that_were_measured():
    ours = {"seconds": {"whole": 500, "hebbian": 200}, "ratio": {"whole": 24, "hebbian": 5}}
    bench = {
        "environment": {"hardware": "an abacus", "torch": "9.9"},
        "rounds": 3,
        "modular": {"peer_is": "upstream", "peer": {"seconds": {"whole": 12000, "hebbian": 1000}}, "float32": ours},
        "scaling": {"ratio": 9.44},
    }
    Path("results/calibration").mkdir(parents=True)
    Path("results/calibration/speed.json").write_text(json.dumps(bench))
    text = slot("speed")
    assert "on an abacus" in text
    assert "3 rounds" in text
    assert "SoftHebb" not in text
    assert "| 9.4 times as long |" in text
    assert "| Modular, whole seed, float32 | 500 | 12,000 | 24.0 | upstream |" in text


def test_the_ridges_share_is_of_the_three_stages_and_not_of_the_whole_command():
    seconds = {"hebbian": 300, "features": 200, "readout": 100, "ridge": 90, "command": 700}
    Path("results/calibration").mkdir(parents=True)
    Path("results/calibration/release.json").write_text(json.dumps({"softhebb": {"now": seconds}}))
    assert slot("ridge_share") == "15%"


@pytest.mark.medium
def test_a_measures_cell_has_the_mean_and_the_paired_difference_from_the_control():
    folder = copy("league/measures", "league/measures")
    for name, values in (("hpca", [0.5, 0.6, 0.7, 0.8, 0.9]), ("hpca-matched", [0.4, 0.4, 0.4, 0.4, 0.4])):
        for seed, value in enumerate(values):
            path = folder / f"trials/{name}.seed{seed}.json"
            measurements = json.loads(path.read_text())["measurements"]
            for measurement in measurements:
                if "debiased_cka" in measurement["values"]:
                    measurement["values"]["debiased_cka"] = value
            edit(path, measurements=measurements)
    header, _, first, *others = slot("measured alike debiased_cka").strip().splitlines()
    assert header == "| Measure | HPCA | SoftHebb | Sparse HPCA | Backpropagation |"
    assert len(others) == 2
    assert first.startswith("| debiased cka, layer 1, to backprop | 0.70 (+0.30 [+0.10, +0.50]) |")


@pytest.mark.slow
def test_the_picture_comes_out_the_same_twice():
    assert picture.png(Records(RESULTS)) == picture.png(Records(RESULTS))


@pytest.mark.medium
def test_a_pretraining_cell_has_the_mean_and_the_paired_difference_from_its_rows_control():
    folder = copy("league/pretraining", "league/pretraining")
    accuracies = {"hpca-sparse": [50, 51, 52], "hpca-sparse-matched": [40, 40, 40], "hpca-sparse-plain": [47, 47, 47]}
    for name, values in accuracies.items():
        for seed, value in enumerate(values):
            path = folder / f"trials/{name}.seed{seed}.json"
            measurements = json.loads(path.read_text())["measurements"]
            tuned = [item for item in measurements if item["point"]["evaluation"] == "tuned-10"]
            edit(path, measurements=[item | {"accuracy": value} for item in tuned])
    table = slot("pretraining_table tuned accuracy")
    assert "| Sparse HPCA | 51.0 (+11.0 [+8.5, +13.5]) |" in table
    assert "| Sparse HPCA, against its plain control | 51.0 (+4.0 [+1.5, +6.5]) |" in table
    assert "ResNet" not in table
