"""How many trials run side by side when `--jobs` does not say."""

import torch

from hpca_mode.runs import cost
from hpca_mode.runs.records import RunSpec
from hpca_mode.runs.request import Request
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.devices import choose_device
from hpca_mode.support.memory import GIB, free_memory
from hpca_mode.training import capacity
from hpca_mode.training.runtime import Runtime

#: A trial that takes more seconds than this on one thread has products large enough to keep several threads busy.
SMALL_TRIAL = 120
#: The seconds of work that repay the start of one more process.
WORTH_A_WORKER = 10
_MOST_WORKERS = 16
#: The memory of a process that has imported torch.
_PROCESS_BYTES = GIB


def default_workers(request: Request, launch: WorkerContext, manifest: RunSpec) -> int:
    """Return one worker for each core if the trials are small and fit in memory together, and otherwise 1.

    Finished trials count too, so that a resumed run gives its trials the same threads, and with them the same rounding.
    """
    threads = torch.get_num_threads()
    if threads == 1 or request.launcher != "local" or choose_device(request.device).type != "cpu":
        return 1
    machine = Runtime(precision=manifest.precision, library=launch.library)
    total_seconds = 0.0
    most_bytes = 0.0
    for condition in manifest.conditions.values():
        data = launch.data(condition.settings.data)
        seconds = cost.seconds_on_one_thread(condition.settings, data, machine)
        if seconds > SMALL_TRIAL:
            return 1
        total_seconds += seconds * len(condition.seeds)
        needs = capacity.estimate(condition.settings, data, machine, launch.points)
        most_bytes = max(most_bytes, _PROCESS_BYTES + needs.memory + needs.images + sum(needs.stores))
    return max(1, min(threads, _MOST_WORKERS, int(total_seconds / WORTH_A_WORKER), int(free_memory() / most_bytes)))
