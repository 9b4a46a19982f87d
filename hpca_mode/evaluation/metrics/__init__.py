"""Measures of one layer, such as its effective rank, which an evaluation names with its `measure` key.

The builtin measures are `representation`, `orientation`, `similarity` and `tsne`. Each has a module here with a
function `measure`, which is written just as a user's measure is: the names of its parameters say what it is given (see
arguments.py), and it returns numbers by name (see runner.py).
"""
