"""The `hpca patches` commands, which check out the upstreams, and apply, check and rewrite our patch files.

Each upstream has a series: the patch files in `patches/NAME/`, in the order that its file `series` lists them.
"""
