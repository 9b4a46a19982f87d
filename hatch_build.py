"""The build hook that compiles hpca_mode/fastpaths/c when the package is installed.

The compiler is Zig's clang, which pip fetches as a build requirement, so users need no compiler of their own.
"""

import platform
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The package cannot be imported before it is installed, so this one file of it is run as a script.
_LIBRARY = runpy.run_path(str(Path(__file__).parent / "hpca_mode/fastpaths/library.py"))
_FLAGS = "-shared -O2 -s -fPIC -fvisibility=hidden -fno-math-errno -fno-strict-aliasing -ffp-contract=fast"


class BuildTarget(NamedTuple):
    """An instruction set for which a shared library is built."""

    #: The name that `torch.backends.cpu.get_cpu_capability` gives it.
    instruction_set: str
    #: The value of the compiler's `-mcpu`.
    processor: str
    #: The number of float32 values in one vector register.
    lanes: int


def _choose_targets() -> list[BuildTarget]:
    targets = [BuildTarget("default", "baseline", lanes=4)]
    if platform.machine() in ("x86_64", "AMD64"):
        targets.append(BuildTarget("AVX2", "x86_64_v3", lanes=8))
        targets.append(BuildTarget("AVX512", "x86_64_v4", lanes=16))
    return targets


def _compile_library(target: BuildTarget) -> Path:
    sources = sorted(_LIBRARY["SOURCE_FOLDER"].glob("*.c"))
    path = _LIBRARY["library_path"](target.instruction_set)
    options = [
        *_FLAGS.split(),
        f"-mcpu={target.processor}",
        f"-DLANES={target.lanes}",
        f"-mprefer-vector-width={32 * target.lanes}",
    ]
    command = [sys.executable, "-m", "ziglang", "cc", *options, *sources, "-o", path.name]
    with tempfile.TemporaryDirectory() as folder:  # On Windows, the linker writes other files beside the library.
        subprocess.run(command, check=True, cwd=folder)
        return Path(shutil.move(Path(folder, path.name), path))


def compile_libraries() -> list[Path]:
    """Empty the build folder, compile a library for each target into it, and return their paths."""
    shutil.rmtree(_LIBRARY["BUILD_FOLDER"], ignore_errors=True)
    _LIBRARY["BUILD_FOLDER"].mkdir()
    return [_compile_library(target) for target in _choose_targets()]


def make_platform_tag(python_platform: str, machine: str) -> str:
    """Return the wheel's platform tag, given Python's name for its platform, such as `macosx-14.5-arm64`."""
    system, *parts = python_platform.split("-")
    if system != "macosx":
        return python_platform.replace("-", "_").replace(".", "_")
    major, _, minor = parts[0].partition(".")
    if int(major) >= 11:
        minor = "0"  # From macOS 11 on, installers accept no other minor version.
    elif machine == "arm64":
        major, minor = "11", "0"  # No earlier system runs on this processor.
    # A universal Python runs on two processors, but the libraries are compiled only for this one.
    return f"macosx_{major}_{minor}_{machine}"


class FastPathsBuildHook(BuildHookInterface):
    """The hook that adds the compiled libraries to the wheel. If they fail to compile, the wheel is pure Python."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            libraries = compile_libraries()
        except subprocess.CalledProcessError:
            self.app.display_warning("The C routines did not compile, so hpca-mode will use slower, plain PyTorch.")
            return
        platform_tag = make_platform_tag(sysconfig.get_platform(), platform.machine())
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag}"
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in libraries]
