"""Other authors' methods, written from their papers on the public `Learner` interface.

docs/learners.md describes each method and its options. Checkpoints store the attributes that `build` sets under their
names, so plain ones such as `optimiser` and `taken` must keep their names, just as submodules must.
"""
