# SHIM
from hpca_mode.evaluation.readouts.held_out_penalty import HeldOutPenaltySelector as Rehearsal  # noqa: F401
