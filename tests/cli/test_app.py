"""The `hpca` command itself: its start, its version and its help."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from hpca_mode.config.study_file import bundled_studies


def run_with_import_hook(module, action, *arguments, **options):
    """Run the command in a new process, which evaluates the expression `action` when it first imports `module`."""
    script = f"""
import os, sys

def hook(event, details):
    if event == "import" and details[0] == {module!r}:
        {action}

sys.addaudithook(hook)
from hpca_mode.__main__ import main
main()
"""
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, **options)


@pytest.mark.medium
def test_version_prints_the_installed_version_without_importing_torch():
    process = run_with_import_hook("torch", "os._exit(99)", "--version")
    assert process.returncode == 0
    assert process.stdout == f"hpca-mode {version('hpca-mode')}\n"


@pytest.mark.medium
@pytest.mark.parametrize("arguments", [["softheb"], ["softhebb", "--only=softheb"], ["softhebb", "--set=epoch=1"]])
def test_a_mistyped_name_is_reported_without_importing_torch(arguments):
    process = run_with_import_hook("torch", "os._exit(99)", "run", *arguments)
    assert process.returncode == 1
    assert "did you mean" in process.stderr


def test_the_help_of_run_names_every_bundled_study(hpca):
    words = hpca("run", "--help").out.replace(",", " ").replace(".", " ").split()
    assert set(bundled_studies()) <= set(words)


@pytest.mark.medium
def test_ctrl_c_during_the_imports_is_quiet():
    process = run_with_import_hook(
        "typer",
        f"os.kill(os.getpid(), {signal.SIGINT:d})",
        # A shell that starts the tests in the background makes them ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.returncode == 130
    assert process.stderr == ""


@pytest.mark.medium
@pytest.mark.parametrize(("user_setting", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_are_told_to_sleep_before_torch_loads(user_setting, expected):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    print_and_exit = "print(os.environ.get('OMP_WAIT_POLICY'), flush=True); os._exit(0)"
    process = run_with_import_hook("torch", print_and_exit, "run", "softhebb", env=environment | user_setting)
    assert process.stdout.split() == [expected]
