# SHIM
from hpca_mode.data.allocation import MAX_IN_MEMORY_BYTES, check_fits_in_memory, chunk_slices, find_scratch_folder
from hpca_mode.data.allocation import allocate as allocate

MAPPED = MAX_IN_MEMORY_BYTES
check_fits = check_fits_in_memory
room_for = find_scratch_folder
spans = chunk_slices
