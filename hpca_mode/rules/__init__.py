"""Learning rules, one per file. `hpca_mode.config.builtin_names.RULES` maps their names to their classes.

A rule computes the direction in which one layer's weights should move. It knows nothing about the layer itself.
The formulas in this package use these symbols:

    P   N×D   the patches: a row of D inputs for each position of each image
    W   O×D   the weights: a row, or kernel, for each of the O units
    U   N×O   the response, which is usually PWᵀ
    Z   N×O   the activity that drives learning: the response, or what is left of it after the units compete
    G   O×D   the update, which the layer scales and adds to the weights

Leading dimensions, where present, index independent groups of units.
"""
