"""The features that a trained encoder gives."""

import pytest
import torch

from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import split, tiny


@pytest.mark.medium
@pytest.mark.parametrize("augmentation", ["none", "flip", "fourfold"])
@pytest.mark.parametrize("name", ["lc", "fc", "softhebb"])
def test_an_image_has_the_same_features_in_training_scoring_and_embedding(name, augmentation):
    train = split(60)
    encoder, _ = learn_encoder(tiny(name, augmentation=augmentation), train, 0, Runtime())
    extract = encoder.make_extractor()
    items = torch.arange(8)

    in_training = extract(encoder.make_loader(train, "labelled", seed=0, augment=True).load(items))
    in_scoring = extract(encoder.make_loader(train, "labelled", seed=0, augment=False).load(items))

    torch.testing.assert_close(in_scoring, in_training)
    torch.testing.assert_close(encoder.embed(train.images[:8]), in_training)


def test_standardised_features_have_mean_zero_and_a_standard_deviation_of_one_half():
    train = split(60)
    encoder, _ = learn_encoder(tiny("softhebb", network__standardise=True), train, 0, Runtime())
    features = encoder.embed(train.images)
    assert features.mean(0).abs().max() < 1e-4
    assert float(features.square().mean().sqrt()) == pytest.approx(0.5, rel=1e-3)
