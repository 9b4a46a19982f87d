"""The features that a trained encoder gives."""

import pytest
import torch

from hpca_mode.learners.summary import PooledLayer
from hpca_mode.training.encoder import Encoder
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


@pytest.mark.medium
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["lc", "fc", "softhebb"])
def test_a_batch_of_several_chunks_has_the_features_of_each_chunk(name, precision, monkeypatch):
    train = split(60)
    encoder, _ = learn_encoder(tiny(name), train, 0, Runtime(precision=precision))
    monkeypatch.setattr(Encoder, "chunk_size", 4)
    images = encoder.preprocess(torch.from_numpy(train.images[:9]))  # The last chunk has a single image.
    extract = encoder.make_multi_extractor([None, PooledLayer(1, 1)])

    whole = extract(images)

    by_chunk = zip(*map(extract, images.split(4)), strict=True)
    for features, chunks in zip(whole, by_chunk, strict=True):
        assert features.dtype == getattr(torch, precision)
        assert torch.equal(features, torch.cat(chunks))
    assert encoder.make_extractor()(images).dtype == torch.float32
