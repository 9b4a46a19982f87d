"""Running totals of the multiplications that torch's own counters cannot see.

A record states the work of the plain equations, so that the figure is the same whichever fast paths were used. The FLOP
counter in `hpca_mode.training` reads these totals before and after the work that it measures.
"""

#: The multiplications that the C routines have carried out.
compiled = 0
#: The multiplications of the plain equations that were skipped, minus any that were spent on padding.
skipped = 0


def add_compiled(multiplications: int) -> None:
    """Count multiplications that a C routine carried out."""
    global compiled
    compiled += multiplications


def add_skipped(multiplications: int) -> None:
    """Count how many more multiplications the plain equation has than were carried out. It may be negative."""
    global skipped
    skipped += multiplications
