"""The readers, which list the images of a data source as a `Manifest`.

`formats` picks the reader for a path: `folders` for image files, `arrays` for an .npz, or `parquet`. `python_objects`
saves data that is passed in Python as an .npz. `named` loads the public data sets, which need no manifest. The other
modules are parts that the readers share.

An argument called `location` is the path that a message should name.
"""
