import pytest

from llmrl import contracts
from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.core.trials import Trial
from llmrl.trainers.trial import run_trial
from tests.support.own import CORRIDOR, FEW, corridor, write
from tests.support.studies import QUICK, command, run, spec_of, summary_of

SHORT = ["training.episodes=60", "training.eval_episodes=2"]


def metrics_of(*overrides):
    spec = spec_of("proposer=none", *SHORT, *overrides)
    return run_trial(spec.setup, Trial(spec.baseline, 0)).metrics


def test_signals_and_metrics_come_from_info(tmp_path):
    found = metrics_of(*corridor(tmp_path))
    assert (found["success_rate"], found["place"], found["toll"]) == (1, 2.5, 2)
    chosen = metrics_of(*corridor(tmp_path), "env.info={place:last,toll:sum,is_success:null}")
    assert (chosen["place"], chosen["toll"]) == (4, 8) and "success_rate" not in chosen


def test_a_large_info_keeps_the_keys_that_have_a_meaning(tmp_path):
    many = '**{f"a{n:02}": n for n in range(40)}, "trap": False, "collision": False'
    found = metrics_of(*corridor(tmp_path, CORRIDOR.replace('"label": "x"', many)))
    assert (found["success_rate"], found["trap_rate"], found["collision_rate"]) == (1, 0, 0)
    assert "a29" in found and "a30" not in found


def test_arguments_and_wrappers_are_applied(tmp_path):
    doubled = f"'{tmp_path}/corridor.py:Doubled'"
    wrappers = f"[{doubled},{{entry_point:{doubled},kwargs:{{by:5}}}}]"
    found = metrics_of(*corridor(tmp_path), "env.kwargs.length=2", f"env.wrappers={wrappers}")
    assert found["length"] == 2 and found["score"] == pytest.approx(9.8, abs=0.03)


def test_a_signal_can_be_paid_and_an_argument_tuned_without_touching_the_score(tmp_path):
    knob = ["env.length=2", "env.knobs.length={kind:integer,low:1,high:8,meaning:Longer}"]
    paid = [
        "rewards=weighted",
        "rewards.toll=-1",
        "rewards.knobs.toll={low:-2,high:0,meaning:Cost}",
    ]
    spec = spec_of("proposer=none", *SHORT, *corridor(tmp_path), *knob, *paid)
    outcome = run_trial(spec.setup, Trial(spec.baseline, 0))
    assert outcome.terms["toll"][-1] > -6 and outcome.metrics["length"] >= 4


@pytest.mark.parametrize(("ending", "limit"), [("self.steps == 30", 30), ("False", 1000)])
def test_the_step_limit_is_the_environments_own_if_it_has_one(tmp_path, ending, limit):
    text = CORRIDOR.replace("self.steps == 30", ending).replace("length=4", "length=8")
    assert spec_of("proposer=none", *corridor(tmp_path, text)).problem.step_limit == limit


def test_a_package_works_in_every_worker_and_from_another_folder(tmp_path):
    write(tmp_path / "game/__init__.py", "")
    write(tmp_path / "game/parts.py", CORRIDOR)
    write(tmp_path / "game/env.py", "from .parts import Corridor")
    study = [
        "env=custom",
        "env.entry_point=game.env:Corridor",
        "proposer=random",
        *QUICK,
        *FEW,
        *SHORT,
    ]
    command("-m", *study, "hydra.sweep.dir=sweep", cwd=tmp_path)
    here = run(tmp_path / "here", *study, f"env.entry_point='{tmp_path}/game/env.py:Corridor'")
    assert here == summary_of(tmp_path / "sweep/0")
    write(tmp_path / "game/env.py", "raise SystemExit('an edit reached the study')")
    assert main(["resume", str(tmp_path / "sweep/0"), "budget.cycles=2"]) == 0
    assert len(summary_of(tmp_path / "sweep/0")["cycles"]) == 2


def test_check_warns_when_a_seed_does_not_repeat_an_episode(tmp_path, capsys):
    loose = corridor(
        tmp_path / "loose", CORRIDOR.replace("self.np_random.random", "np.random.random")
    )
    assert main(["check", "proposer=none", *SHORT, *loose]) == 0
    assert "The same seed and actions gave different steps" in capsys.readouterr().out
    with pytest.raises(contracts.BrokenContract, match="Gymnasium's checker"):
        contracts.check_env(loose)
    contracts.check_env(corridor(tmp_path))


def test_check_gives_the_likely_cause_of_a_baseline_that_fails(tmp_path, capsys):
    small = corridor(tmp_path, CORRIDOR.replace("Discrete(9)", "Discrete(2)"))
    assert main(["check", "proposer=none", *SHORT, *small]) == 1
    assert "The observation 2 is not in its space" in capsys.readouterr().err


def test_dict_observations_and_continuous_actions_need_an_agent_that_takes_them(tmp_path):
    text = CORRIDOR.replace(
        "spaces.Discrete(9), spaces.Discrete(2)",
        "spaces.Dict(place=spaces.Box(0, 9, (1,))), spaces.Box(-1, 1, (1,))",
    )
    text = text.replace("if action", "if action[0] > 0").replace("return 0,", "return self.seen(),")
    text = text.replace("return self.place,", "return self.seen(),").replace(
        "def step", "def seen(self): return {'place': np.float32([self.place])}\n        def step"
    )
    env = corridor(tmp_path, text)
    with pytest.raises(BadInput, match="agent=ppo"):
        spec_of("proposer=none", *env)
    spec = spec_of(
        "proposer=none", *env, "agent=ppo", "training.steps=128", "training.eval_episodes=1"
    )
    assert run_trial(spec.setup, Trial(spec.baseline, 0)).env_steps > 128


@pytest.mark.parametrize(
    ("old", "new", "more", "said"),
    [
        ("class Corridor", "class Coridor", [], "Did you mean Coridor"),
        ("import numpy as np", "import no_such_thing", [], "line 3: ModuleNotFoundError"),
        ("done, self.steps == 30,", "done,", [], "Return all five"),
        ("return 0, {}", "return 0", [], "Return both"),
        ("self.steps += 1", "1 / 0", [], "line 18: ZeroDivisionError"),
        ("Corridor(gymnasium.Env)", "Corridor", [], "not a gymnasium.Env"),
        ("", "", ["env.kwargs.lenght=3"], "unexpected keyword argument 'lenght'"),
        ("", "", ["env.info.place=average"], "Choose from any, auto, last"),
        ("", "", ["env.entry_point=gone.py:Env"], "there is no file"),
    ],
)
def test_a_broken_environment_is_refused_with_its_cause(tmp_path, old, new, more, said):
    with pytest.raises(BadInput, match=said):
        spec_of("proposer=none", *corridor(tmp_path, CORRIDOR.replace(old, new)), *more)
