"""Frozen features, and what measures them. These lists import no torch."""

#: Name → module:function, in this package. Each takes (features, point, the condition's readout), and gives a
#: `Classifier`.
READOUTS = {
    "protocol": "readouts.protocol:fit",
    "ridge": "readouts.ridge_readout:fit",
    "knn": "readouts.knn:fit",
    "perturbation": "readouts.perturbation:fit",
}
#: The same for the measures of a layer. Each takes what it needs of a `Layer`, by name, and gives named numbers.
BUILTIN = {
    "representation": "metrics.representation:measure",
    "orientation": "metrics.orientation:measure",
    "similarity": "metrics.similarity:measure",
    "tsne": "metrics.tsne:measure",
}
