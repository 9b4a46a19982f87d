"""`make test-slurm`: a real one-node Slurm, inside a network namespace that has only loopback."""

import shutil
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.request import Request
from hpca_mode.runs.status import read_status
from tests.helpers.runs import OUT, command, results, rows, wait_for
from tests.helpers.samples import TINY, written
from tools.missing import MissingTrial
from tools.trial_queue import run_until

pytestmark = pytest.mark.slurm
CONFIGURATION = """
ClusterName=hpca
SlurmctldHost={host}(127.0.0.2)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=requeue_delay=1,sched_interval=1,batch_sched_delay=0
ReturnToService=2
KillWait=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName={host} NodeAddr=127.0.0.2 CPUs=2 RealMemory=16000
PartitionName=main Nodes={host} Default=YES State=UP
"""


def output(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    assert all(map(shutil.which, ("slurmctld", "slurmd", "ip"))), "install Debian's slurm-wlm and iproute2"
    interfaces = {line.split()[1] for line in output("ip", "-oneline", "address").splitlines()}
    assert interfaces <= {"lo"}, "this Slurm has no authentication: run it only through `make test-slurm`"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Name lookups ignore 127.0.0.1 when they ask whether IPv4 is configured.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname().split(".")[0], folder=folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("OMP_NUM_THREADS", "1")
        daemons = [
            subprocess.Popen([name, "-D"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            for name in ("slurmctld", "slurmd")
        ]
        try:
            wait_for(lambda: "idle" in output("sinfo", "--noheader"))
            yield
        finally:
            output("scancel", "--me")
            for daemon in reversed(daemons):
                daemon.terminate()
                try:
                    daemon.wait(10)
                except subprocess.TimeoutExpired:  # slurmd can hang at shutdown.
                    daemon.kill()


def long_command(npz, out, *flags):
    """Return a command whose two trials last long enough to be preempted."""
    words = command(npz, out, "--only=softhebb-hpca", "--seeds=2", *flags)
    return [word.replace("epochs=60", "epochs=3000") for word in words]


def both_trials_are_running():
    return any(OUT.glob("work/*.slurm")) and read_status(RunFolder(OUT))["running"] == 2


def first_task_id():
    return next(OUT.glob("work/*.slurm")).read_text()


def test_an_array_survives_preemption_and_gives_the_local_results(scheduler, npz):
    on_slurm = long_command(npz, OUT, "--launcher=slurm", "--slurm=cpus_per_task=1", "--slurm=time=04:00:00")
    first_command = subprocess.Popen(on_slurm)
    wait_for(lambda: first_command.poll() is not None or both_trials_are_running())
    first_command.kill()
    task = first_task_id()
    assert "_" in task  # It belongs to an array.
    assert "4:00:00" in output("squeue", "--me", "--format=%l")

    # With the partition down, the requeued task cannot end before the second command has looked for it.
    output("scontrol", "update", "PartitionName=main", "State=DOWN")
    subprocess.run(["scancel", "--signal=USR2", task], check=True)  # The warning that Slurm sends before it preempts.
    second_command = subprocess.Popen(on_slurm, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: "Restarts=1" in output("scontrol", "show", "job", task))
    wait_for(lambda: "PENDING" in output("scontrol", "show", "job", task))
    submission_note = next((line for line in second_command.stderr if line.startswith("Sent")), "")
    output("scontrol", "update", "PartitionName=main", "State=UP")
    output("scontrol", "update", f"JobId={task}", "StartTime=now")  # Slurm would hold a requeued task for two minutes.
    second_command.communicate(timeout=600)
    assert submission_note.startswith("Sent 0 tasks")
    assert second_command.returncode == 0

    subprocess.run(long_command(npz, "local", "--jobs=2"), check=True)
    assert results() == results(Path("local"))
    assert len(rows()) == 2
    assert (OUT / "report/index.html").exists()


def one_task_command(npz, *flags):
    return command(npz, OUT, "--only=softhebb", "--seeds=1", "--launcher=slurm", "--slurm=cpus_per_task=1", *flags)


def test_a_task_that_sbatch_refuses_ends_the_command_with_an_error(scheduler, npz):
    process = subprocess.run(one_task_command(npz, "--slurm=partition=absent"), capture_output=True, text=True)
    assert process.returncode == 1
    assert "sbatch refused" in process.stderr
    assert "Traceback" not in process.stderr


def test_a_cancelled_task_ends_the_command_with_an_error(scheduler, npz):
    process = subprocess.Popen(one_task_command(npz), stderr=subprocess.PIPE, text=True)
    wait_for(lambda: any(OUT.glob("work/*.slurm")))
    subprocess.run(["scancel", "--signal=KILL", "--full", first_task_id()], check=True)
    _, errors = process.communicate(timeout=300)
    assert "1 trials failed or did not finish" in errors
    assert process.returncode == 1


def test_tuning_runs_as_tasks_and_chooses_what_it_does_locally(scheduler, npz):
    study = written("s.yaml", "conditions: {a: {}}\ntune: {trials: 2, conditions: {a: {hebbian.rate: [0.01, 0.1]}}}")
    for out, flags in (("local", ["--jobs=2"]), (OUT, ["--launcher=slurm", "--slurm=cpus_per_task=1"])):
        words = command(npz, out, "--only=a", "--seeds=1", *flags)
        subprocess.run([study if word == "softhebb" else word for word in words], check=True, timeout=600)
    assert len(list(OUT.glob("tuning/work/*.slurm"))) == 2
    assert RunFolder(OUT).read_spec().tuning == RunFolder(Path("local")).read_spec().tuning


def test_evidence_sends_its_trials_as_tasks_and_they_score_as_they_do_locally(scheduler, npz):
    local_request = Request("", "paper", backend="builtin", device="cpu", changes=TINY["conv"])
    slurm_request = replace(local_request, launcher="slurm", slurm=["cpus_per_task=1"])
    names = ("softhebb", "softhebb-hpca")
    queue = [MissingTrial(seed, 0, "mnist", "softhebb", name, seed) for seed in (1, 2) for name in names]
    for request, out in ((local_request, "local"), (slurm_request, "slurm")):
        assert run_until(request, 2, queue, {"mnist": str(npz)}, Path(out), time.monotonic() + 600) == 0
    slurm_folder = queue[0].folder(Path("slurm"))
    assert len(list(slurm_folder.glob("work/*.slurm"))) == 4
    assert len(results(slurm_folder)) == 4
    assert results(slurm_folder) == results(queue[0].folder(Path("local")))
