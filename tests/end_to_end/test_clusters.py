import signal
import sys
from pathlib import Path

import psutil
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

from llmrl.cli.main import main
from llmrl.core.errors import Halt
from llmrl.core.trials import Trial
from llmrl.execution.jobs import Job, read_spool, run_job
from llmrl.execution.supervisor import close_workers
from tests.support.own import FEW, NOISY, script
from tests.support.ray_cluster import NODE, isolated, ray_cluster
from tests.support.studies import (
    QUICK,
    command,
    run,
    scripted,
    spec_of,
    start,
    summary_of,
    tune,
    wait_until,
)

# Where there is a folder `waiting`, a variant's trial signs in there and waits for `killed`.
WAITS = NOISY.replace(
    "    print",
    """\
    import os, time
    if x > 0.5 and os.path.isdir(sys.argv[3] + "waiting"):
        open(f"{sys.argv[3]}waiting/{os.getpid()}", "w").close()
        while not os.path.exists(sys.argv[3] + "killed"):
            time.sleep(0.05)
    print("GPU", os.environ.get("CUDA_VISIBLE_DEVICES"))
    print""",
)


def beside(project, name=""):
    """Where trials meet: each has only a copy of the project. With no name it is a prefix."""
    return project.with_name(f"beside-{project.name}-{name}")


@pytest.fixture
def study(tmp_path):
    """Its settings, after a plain run has left the summary to match in `here`."""
    own = script(tmp_path, WAITS, f"{{x}} {{seed}} {beside(tmp_path)}")
    settings = [
        *own,
        *scripted(tmp_path, tune({"agent.x": 0.9})),
        *QUICK,
        *FEW,
        "trials_per_job=null",
    ]
    assert run(tmp_path / "here", *settings)["cycles"][0]["verdict"] == "accepted"
    beside(tmp_path, "waiting").mkdir()
    return [*settings, "hydra.sweep.dir=sweep"]


def gpus_of(folder):
    return {
        path.read_text().split()[1]
        for path in folder.glob("trials/*/*[0-9]/stdout.txt")
        if path.read_text()
    }


@pytest.mark.parametrize("ending", [signal.SIGUSR2, signal.SIGKILL], ids=["pre-empted", "lost"])
def test_submitit_gives_the_same_study_though_a_job_is_ended(tmp_path, study, ending):
    with start("-m", *study, "hydra/launcher=submitit_local", cwd=tmp_path) as driver:
        try:
            wait_until(lambda: any(beside(tmp_path, "waiting").iterdir()))
            trainer = psutil.Process(int(next(beside(tmp_path, "waiting").iterdir()).name))
            job = next(p for p in trainer.parents() if p.name() == "_submit")
            job.send_signal(ending)
            wait_until(lambda: not trainer.is_running())
            beside(tmp_path, "killed").touch()
            said = driver.communicate(timeout=400)[0]
        finally:
            driver.kill()
    assert driver.returncode == 0, said
    assert summary_of(tmp_path / "sweep/0") == summary_of(tmp_path / "here")
    assert len(list(tmp_path.glob("sweep/0/trials/*/*-try2"))) >= 1


def lose_a_node(*arguments):
    """Run `llmrl ARGUMENTS` on two nodes, and kill one while a trial runs on it."""
    with ray_cluster() as cluster:
        doomed = cluster.add_node(**NODE)
        raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
        address = f"hydra.launcher.ray.init.address={cluster.address}"
        with start(*arguments, address, cwd=".", stdout=None) as driver:

            def is_training():
                assert driver.poll() is None
                waiting = {int(path.name) for path in beside(Path.cwd(), "waiting").iterdir()}
                return waiting & {child.pid for child in raylet.children(recursive=True)}

            try:
                wait_until(is_training)
                (trainer,) = map(psutil.Process, is_training())
                cluster.remove_node(doomed, allow_graceful=False)
                wait_until(lambda: not trainer.is_running())  # it outlives its node for a moment
                beside(Path.cwd(), "killed").touch()
                assert driver.wait(600) == 0
            finally:
                driver.kill()


def test_ray_gives_the_same_study_though_a_node_is_killed(tmp_path, study):
    # With a job for each trial, both nodes are busy when one is killed.
    ray = ["hydra/launcher=ray", "+hydra.launcher.ray.remote.num_gpus=1", "trials_per_job=1"]
    isolated(lose_a_node, "-m", *study, *ray, cwd=tmp_path)
    assert summary_of(tmp_path / "sweep/0") == summary_of(tmp_path / "here")
    assert list(tmp_path.glob("sweep/0/trials/*/*-try2")) and gpus_of(tmp_path / "sweep/0") == {"0"}


def test_jobs_at_once_never_share_a_gpu(tmp_path):
    holds = NOISY.replace(
        "    print",
        """\
    import os, time
    os.mkdir(mine := sys.argv[3] + "gpu" + os.environ["CUDA_VISIBLE_DEVICES"])
    time.sleep(0.3)
    os.rmdir(mine)
    print("GPU", mine[-2:])
    print""",
    )
    own = script(tmp_path, holds, f"{{x}} {{seed}} {beside(tmp_path)}")
    parallel = ["gpus=[97]", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=sweep", "test_seeds=2"]
    command("-m", *own, "proposer=none", *QUICK, *FEW, *parallel, cwd=tmp_path)
    assert gpus_of(tmp_path / "sweep/0") == {"97"}


def test_a_job_goes_on_from_its_spool_and_only_while_it_is_wanted(tmp_path):
    spec, ticket = spec_of("proposer=none", *script(tmp_path)), tmp_path / "spool.ticket"
    trials = tuple(Trial(spec.baseline, seed) for seed in range(3))

    def keys_after(count):
        run_job(Job(spec.setup, trials[:count], tmp_path / "spool.jsonl"))
        return [key for key, _, _ in read_spool(tmp_path / "spool.jsonl")]

    assert keys_after(3) == []
    ticket.touch()
    assert keys_after(1) == [trials[0].key] and keys_after(3) == [trial.key for trial in trials]
    close_workers()
    with pytest.raises(Halt, match="every node shares"):
        run_job(Job(spec.setup, trials, tmp_path / "elsewhere/pending/spool.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["hydra/launcher=submitit_local"], "Add -m"),
        (["-m", "hydra/launcher=submitit_slurm"], "no sbatch here"),
        (["-m", "hydra/launcher=ray"], "pip install 'llmrl[ray]'"),
    ],
)
def test_a_launcher_that_cannot_work_is_refused(tmp_path, monkeypatch, capsys, arguments, said):
    Plugins.instance()  # which fills the store
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], "ray.yaml", raising=False)
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main([*arguments, "proposer=none"]) == 2
    assert said in capsys.readouterr().err and not list(tmp_path.iterdir())
