# SHIM: the old name, for tools/ and others.
from hpca_mode.report.search_limits import describe_values_at_limits

edges = describe_values_at_limits
