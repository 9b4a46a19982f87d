"""Features are computed once, however many evaluations read them."""

from hpca_mode.evaluation.feature_stores import StoreAllocator
from tests.helpers.evaluation_studies import run_study


def test_all_evaluations_share_one_pass_over_the_training_images_and_one_over_the_test_images(npz, monkeypatch):
    pass_sizes = []
    compute = StoreAllocator.compute

    def record_pass(allocator, extract, loader, widths, batch_size):
        pass_sizes.append(loader.num_images)
        return compute(allocator, extract, loader, widths, batch_size)

    monkeypatch.setattr(StoreAllocator, "compute", record_pass)
    evaluate = {
        "a": {"readout": "ridge", "layer": [1, 2]},
        "b": {"readout": "knn", "layer": [1, 2]},
        "c": {"layer": 1},
    }
    run_study(npz, evaluate, only="a")
    assert pass_sizes == [60, 30]
