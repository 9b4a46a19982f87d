"""The layers that learn by a local rule. They know about rules, and nothing about studies or training loops.

`Block` in block.py implements the `conv`, `local` and `dense` layers, and `Population` in population.py implements the
`population` layer. Each one has a `RuleRunner`, which calls its rule, and a `WeightUpdater`, which applies the result.

In shapes, B is the batch size, C the number of input channels and k the side of a kernel. N is the number of patches,
D the number of values in a patch, and O the number of units.
"""
