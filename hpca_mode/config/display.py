# SHIM
from hpca_mode.config.flat_settings import diff_settings, flatten_settings, format_value

as_keys = flatten_settings
as_text = format_value
differences = diff_settings
