# SHIM
from hpca_mode.learners.layer_controls import BlindLayers, MatchedLayers, UntrainedLayers

Blind = BlindLayers
Matched = MatchedLayers
Untrained = UntrainedLayers
