"""The fixture that repeats a test with the library of each instruction set that this processor has."""

import ctypes

import pytest
import torch

from hpca_mode.fastpaths import compiled, learning, products, rows
from hpca_mode.fastpaths.library import library_path
from tests.helpers.fastpaths import allocate_guarded

#: A processor that has one of these also has the earlier ones.
INSTRUCTION_SETS = ["DEFAULT", "AVX2", "AVX512"]


def supported_instruction_sets():
    widest = torch.backends.cpu.get_cpu_capability()
    if widest not in INSTRUCTION_SETS:
        return ["DEFAULT"]
    return INSTRUCTION_SETS[: INSTRUCTION_SETS.index(widest) + 1]


@pytest.fixture(scope="module", params=INSTRUCTION_SETS)
def instruction_set(request):
    """Load this instruction set's library, send even tiny products to it, and give it guarded memory to fill."""
    if request.param not in supported_instruction_sets():
        pytest.skip(f"this processor lacks {request.param}")
    library = ctypes.CDLL(str(library_path(request.param)))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(compiled, "load_library", lambda: library)
        monkeypatch.setattr(compiled, "allocate", allocate_guarded)
        monkeypatch.setattr(products, "_MIN_MULTIPLICATIONS", 1)
        monkeypatch.setattr(rows, "_MIN_VALUES", 1)
        monkeypatch.setattr(learning, "MIN_STEP_VALUES", 1)
        for name in ("_routine_address", "panel_width"):  # Their caches hold values from another library.
            monkeypatch.setattr(compiled, name, getattr(compiled, name).__wrapped__)
        yield
