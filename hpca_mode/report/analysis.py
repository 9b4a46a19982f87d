# SHIM: the old names, for tools/ and others.
from hpca_mode.report import comparisons, condition_result, loading, paper, section

Result = condition_result.ConditionResult
Section = section.ReportSection
analyse = loading.load_sections
find_folders = loading.find_run_folders
difference = comparisons.compare_conditions
hardware_of = condition_result.list_hardware
paper_figures = paper.load_paper_accuracies
