"""The four steps of a trial, one in each file: `set_up`, `learn`, `read_out` and `evaluate`. `trial.py` calls them."""
