"""Compiles hpca_mode/fastpaths/c as the package is installed, with Zig's clang, which pip fetches for the build."""

import platform
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_LIBRARY = runpy.run_path(str(Path(__file__).parent / "hpca_mode/fastpaths/library.py"))
#: torch's name for an instruction set → the processor to compile for, and the floats in its vectors.
_ANY = {"default": ("baseline", 4)}
_X86 = {"AVX2": ("x86_64_v3", 8), "AVX512": ("x86_64_v4", 16)}
_FLAGS = "-shared -O2 -s -fPIC -fvisibility=hidden -fno-math-errno -fno-strict-aliasing -ffp-contract=fast"


def compile_kernels() -> list[Path]:
    built = []
    shutil.rmtree(_LIBRARY["BUILT"], ignore_errors=True)
    _LIBRARY["BUILT"].mkdir()
    for name, (processor, lanes) in (_ANY | _X86 if platform.machine() in ("x86_64", "AMD64") else _ANY).items():
        sources, path = sorted(_LIBRARY["SOURCES"].glob("*.c")), _LIBRARY["library_path"](name)
        options = [*_FLAGS.split(), f"-mcpu={processor}", f"-DLANES={lanes}", f"-mprefer-vector-width={32 * lanes}"]
        with tempfile.TemporaryDirectory() as folder:  # On Windows, the linker leaves more files than the library.
            subprocess.run(
                [sys.executable, "-m", "ziglang", "cc", *options, *sources, "-o", path.name], check=True, cwd=folder
            )
            built.append(Path(shutil.move(Path(folder, path.name), path)))
    return built


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            built = compile_kernels()
        except subprocess.CalledProcessError:
            return self.app.display_warning("The kernels did not compile, so plain torch will do their work.")
        system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data |= {"pure_python": False, "tag": f"py3-none-{system}"}
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in built]
