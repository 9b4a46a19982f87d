"""The `hpca` command line.

`app.py` declares the commands and their options. The other modules print each command's results, and are imported only
when that command runs.
"""
