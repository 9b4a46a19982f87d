"""The names of the builtin rules, learners, readouts, measures and views.

Each table maps a name to `module:member`, relative to the package that its comment gives. The values are text so that
a name can be checked without importing torch. `plugins.builtin.import_builtin` imports one.
"""

from collections.abc import Sequence

#: The subclasses of `Rule`, in `hpca_mode.rules`.
RULES = {
    "hpca": "hpca:Hpca",
    "hpca-online": "online:OnlineHpca",
    "hpca-mean": "population:MeanHpca",
    "hpca-per-sample": "population:PerSampleHpca",
    "softhebb": "softhebb:SoftHebb",
    "bcm": "bcm:Bcm",
    "oja": "oja:Oja",
    "sanger": "sanger:Sanger",
    "instar": "instar:Instar",
    "krotov": "krotov:Krotov",
    "foldiak": "foldiak:Foldiak",
    "similarity-matching": "similarity:SimilarityMatching",
    "trace": "trace:Trace",
    "forward-forward": "forward_forward:ForwardForwardRule",
    "backprop": "backprop:BackpropRule",
    "simclr": "simclr:SimClrRule",
    "none": "no_learning:NoLearning",
}

#: The subclasses of `Learner`, in `hpca_mode.learners`.
LEARNERS = {
    "feedback-alignment": "published.feedback_alignment:FeedbackAlignment",
    "predictive-coding": "published.predictive_coding:PredictiveCoding",
    "forward-forward": "published.forward_forward:ForwardForward",
    "scff": "published.scff:SelfContrastive",
    "lpl": "published.lpl:LatentPredictive",
}

#: The learners whose features are fixed, in `hpca_mode.learners`. They get no controls and no verdict.
BASELINES = {
    "pixels": "baselines.pixels:Pixels",
    "pretrained": "baselines.pretrained:Pretrained",
}

#: The networks that train a condition's `layers`, in `hpca_mode.learners`.
LAYER_NETWORKS = {
    "layerwise": "layerwise:Layerwise",
    "patches": "patch_schedule:SampledPatchLayerwise",
    "backprop": "backprop:Backprop",
    "simclr": "simclr:SimClr",
}

#: For each benchmark, the network that replaces `layerwise` under `--backend vendor`, in `hpca_mode.upstream`.
UPSTREAMS = {
    "softhebb": "softhebb:SoftHebbUpstream",
    "modular": "modular:ModularUpstream",
}

#: The functions that fit a classifier to frozen features, in `hpca_mode.evaluation`.
READOUTS = {
    "protocol": "readouts.protocol:fit",
    "ridge": "readouts.ridge_readout:fit",
    "knn": "readouts.knn:fit",
    "perturbation": "readouts.perturbation:fit",
    "finetune": "readouts.finetune:fit",
}

#: The functions that measure a layer and return named numbers, in `hpca_mode.evaluation`.
MEASURES = {
    "representation": "metrics.representation:measure",
    "orientation": "metrics.orientation:measure",
    "similarity": "metrics.similarity:measure",
    "rsa": "metrics.rsa:measure",
    "tsne": "metrics.tsne:measure",
}

#: The transforms that make further views of an image. `data/views.py` implements them.
VIEWS = ("shift", "noise", "resized-crop", "jitter", "grey", "blur", "flip")

#: The network that a report shows as the upper bound. The rule that selects it has the same name.
UPPER_BOUND = "backprop"
#: The rules that train a whole network by gradients, and are not local. Each selects the network of its name.
END_TO_END = (UPPER_BOUND, "simclr")


def choose_layer_network(rule_names: Sequence[str], schedule: object) -> str:
    """Return the key in `LAYER_NETWORKS` of the network that trains layers with these rules on this schedule."""
    for name in END_TO_END:
        if name in rule_names:
            return name
    if schedule == "patches":
        return "patches"
    return "layerwise"


def is_user_code(name: str) -> bool:
    """Return whether a name refers to the user's code, as `file.py:NAME`, `module:NAME` and `python:NAME` do."""
    return ":" in name
