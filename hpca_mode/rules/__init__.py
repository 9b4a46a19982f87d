"""Learning rules, one per file. This module lists them without importing torch.

A rule computes the direction in which one layer's weights should move. It knows nothing about the layer itself.
The formulas in this package use these symbols:

    P   N×D   the patches: a row of D inputs for each position of each image
    W   O×D   the weights: a row, or kernel, for each of the O units
    U   N×O   the response, which is usually PWᵀ
    Z   N×O   the activity that drives learning: the response, or what is left of it after the units compete
    G   O×D   the update, which the layer scales and adds to the weights

Leading dimensions, where present, index independent groups of units.
"""

#: The location of each built-in rule within this package, as "module:class".
BUILTIN = {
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
    "none": "no_learning:NoLearning",
}
