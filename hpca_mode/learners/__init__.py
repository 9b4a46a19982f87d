"""Whole models that learn from batches of images. These lists import no torch."""

from collections.abc import Sequence

#: The networks that train a condition's `layers`: name → module:class, in this package.
OF_LAYERS = {
    "layerwise": "layerwise:Layerwise",
    "patches": "patch_schedule:SampledPatchLayerwise",
    "backprop": "backprop:Backprop",
}
#: The subclasses of `Learner`, in the same form.
BUILTIN = {
    "feedback-alignment": "published.feedback_alignment:FeedbackAlignment",
    "predictive-coding": "published.predictive_coding:PredictiveCoding",
    "forward-forward": "published.forward_forward:ForwardForward",
    "scff": "published.scff:SelfContrastive",
    "lpl": "published.lpl:LatentPredictive",
}
#: Benchmark → what takes the place of `layerwise` under `--backend vendor`.
UPSTREAMS = {
    "softhebb": "softhebb:SoftHebbUpstream",
    "modular": "modular:ModularUpstream",
}
#: The learner that a report takes as the upper bound.
BOUND = "backprop"
#: A rule and a schedule that bring the learner of their own name.
_NAMESAKES = "backprop", "patches"


def of_layers(rules: Sequence[str], schedule: object) -> str:
    """The learner that trains a list of layers."""
    return next((str(name) for name in (*rules, schedule) if name in _NAMESAKES), "layerwise")
