# SHIM: the old name, for tests/config/test_presets.py.
from hpca_mode.report.paper import load_paper_accuracies

paper_figures = load_paper_accuracies
