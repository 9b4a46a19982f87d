"""Whole models that learn from batches of images.

A trial drives every model through `base.Network`, which has two families:

- `layer_list.LayerList` runs the `layers` of the settings. Its subclasses are `Layerwise`, `SampledPatchLayerwise`,
  `Backprop`, and the adapters in `hpca_mode.upstream`. Its controls are in `layer_controls.py`.
- `adapter.LearnerAdapter` runs a subclass of the public `learner.Learner`, either a user's or one from `published/`.
  Its controls are in `synapse_controls.py`.

`config/builtin_names.py` lists the names by which a study chooses among them.
"""
