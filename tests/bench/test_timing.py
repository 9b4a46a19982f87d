"""The timing helpers, on a simulated clock. No test asserts a real speed."""

import os
import sys

import pytest

from hpca_mode import HpcaError
from hpca_mode.bench import timing
from tests.helpers.samples import CPU


def test_functions_take_turns_and_the_warm_up_is_left_out(monkeypatch):
    now = [0.0]
    calls = []
    durations = {"a": iter([100, 1, 5, 2]), "b": iter([100, 30, 10, 20])}

    def call(name):
        calls.append(name)
        now[0] += next(durations[name])

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    seconds = timing.time_in_turns({"a": lambda: call("a"), "b": lambda: call("b")}, rounds=3, device=CPU)

    assert seconds == {"a": 2, "b": 20}
    assert calls == ["a", "b"] * 4


@pytest.mark.medium
def test_a_commands_peak_memory_includes_what_it_freed():
    program = "import time; block = b'x' * 100_000_000; time.sleep(0.5); del block; time.sleep(0.1)"
    _, peak_bytes = timing.watch_command([sys.executable, "-c", program], env=dict(os.environ))
    assert 100e6 < peak_bytes < 150e6


def test_a_command_that_fails_gives_no_timing():
    with pytest.raises(HpcaError, match="status 3"):
        timing.watch_command([sys.executable, "-c", "raise SystemExit(3)"], env=dict(os.environ))
