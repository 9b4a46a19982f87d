"""Frozen features, and what measures them. These lists import no torch."""

#: Name → module:function, in this package. Each takes (features, point, the condition's readout), and gives a
#: `Classifier`.
READOUTS = {
    "protocol": "protocol:fit",
    "ridge": "ridge_readout:fit",
    "knn": "knn:fit",
    "perturbation": "perturbation:fit",
}
#: The same for the measures of a layer. Each takes what it needs of a `Layer`, by name, and gives named numbers.
BUILTIN = {
    "representation": "representation:measure",
    "orientation": "orientation:measure",
    "similarity": "similarity:measure",
    "tsne": "tsne:measure",
}
