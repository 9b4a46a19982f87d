"""Running totals of the multiplications that torch's own counters cannot see. `training/tally.py` reads them.

A record counts the work of the plain equations, so that it is the same whichever fast paths were taken.
"""

#: The multiplications that the compiled kernels have carried out.
compiled = 0
#: The multiplications of the plain equations that no one carried out, less any that were spent on padding.
skipped = 0


def add_compiled(multiplications: int) -> None:
    global compiled
    compiled += multiplications


def add_skipped(multiplications: int) -> None:
    """Note how many more multiplications the plain equation has than were carried out. It may be negative."""
    global skipped
    skipped += multiplications
