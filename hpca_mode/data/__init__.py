"""Reading images into a `Dataset`, and feeding them to a network.

A path is read in three steps:

1. A reader in `readers/` lists the images with their labels, splits and groups, as a `Manifest`.
2. `decoding` reads the pixels that the manifest refers to, and builds a `Dataset` of two or three `Split` objects.
3. `cache` saves that data set, so that the next load only has to memory-map one file.

`sources.load_dataset` does all three. These modules use numpy, and import torch only for a named data set.

For training, `loader.ImageLoader` turns a split into tensors, with `preprocessing` and `augmentation` applied.
`views` makes further views of a batch, for the rules that compare several.
"""
