"""`hpca_mode.run`, the function form of the command `hpca run`."""

from pathlib import Path

import pytest
import torch

import hpca_mode
from hpca_mode import HpcaError
from hpca_mode.runs.folder import RunFolder
from tests.helpers.samples import TINY, save_npz, stripes

IMAGES, LABELS = stripes(60)


class StripesDataset(torch.utils.data.Dataset):
    def __len__(self):
        return len(LABELS)

    def __getitem__(self, index):
        image = torch.from_numpy(IMAGES[index]).permute(2, 0, 1) / 255
        return image, int(LABELS[index])


def run_softhebb(data, out, **options):
    tiny_options = {"only": "softhebb", "seeds": 1, "set": TINY["conv"], "backend": "builtin"}
    return hpca_mode.run("softhebb", data=data, out=out, **tiny_options, **options)


@pytest.mark.medium
def test_every_form_of_the_data_gives_the_commands_results(tiny_run):
    npz = save_npz("train.npz", x_test=None, y_test=None, classes=None)
    tiny_run("softhebb", "--only=softhebb", "--data", npz)
    expected = RunFolder(Path("out")).read_record("softhebb", 0)

    forms = {
        "arrays": (IMAGES, LABELS),
        "dataset": StripesDataset(),
        "mapping": {"x_train": IMAGES, "y_train": LABELS},
        "path": Path(npz),
    }
    for name, data in forms.items():
        table = run_softhebb(data, out=name)
        assert table.accuracy.tolist() == [expected.accuracy], name
        assert RunFolder(Path(name)).read_record("softhebb", 0).curves == expected.curves, name


@pytest.mark.medium
def test_the_table_starts_with_the_main_columns():
    table = run_softhebb((IMAGES, LABELS), out="out")
    expected = ["condition", "seed", "evaluation", "layer", "labels_per_class", "split", "accuracy"]
    assert list(table.columns[:7]) == expected


@pytest.mark.medium
def test_a_kept_model_predicts_integer_labels_as_integers():
    run_softhebb((IMAGES, LABELS), out="out", keep_models=True)
    model = hpca_mode.load_model("out/models/softhebb.seed0.safetensors")
    assert set(model.predict(IMAGES)) <= {0, 1, 2}


@pytest.mark.parametrize(
    "options", [{"seeds": 0}, {"scale": "papr"}, {"data": 3}, {"set": {"readout.epoch": 1}}, {"jobs": "x"}]
)
def test_an_invalid_keyword_raises_an_error(options):
    with pytest.raises(HpcaError):
        hpca_mode.run("softhebb", **options)
