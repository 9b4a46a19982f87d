# SHIM
from hpca_mode.data.readers.python_objects import save_as_npz, to_numpy

as_array = to_numpy
as_source = save_as_npz
