import subprocess
import sys

import pytest

from llmrl.cli.main import main
from llmrl.config.composing import compose, hydra_app
from llmrl.config.options import CONFIG_DIR, GROUPS
from llmrl.core.codec import decode, encode
from llmrl.core.spec import Spec
from tests.support.chat_server import ChatServer
from tests.support.studies import scripted, spec_of, stop
from tests.support.tasks import MUJOCO

OPTIONS = [f"{g}={path.stem}" for g in GROUPS for path in sorted((CONFIG_DIR / g).glob("*.yaml"))]
CONTINUOUS = [*MUJOCO, "mountaincar_continuous"]
NO_JUDGE = ["use_reward_model=false", "objective.metric=score"]
SCRIPT = "agent.command='{python} -m train {x} {seed}'"
NEEDS = {
    **{f"env={name}": ["agent=policy"] for name in CONTINUOUS},
    "proposer=policy_search": ["experiment=policy_search"],
    "experiment=policy_search": ["proposer=policy_search"],
    **{
        f"agent={name}": ["env=warehouse"]
        for name in ("sac", "td3", "td3_bc", "steering", "shuttle")
    },
    "experiment=online_shaping": ["proposer=random"],
    "agent=llm": ["experiment=llm_as_agent", "proposer=none"],
    **{o: ["proposer=none"] for o in OPTIONS if o.startswith("experiment=llm_as_agent")},
    "experiment=language_guided": ["proposer=guide", *NO_JUDGE],
    **{
        o: ["experiment=language_guided", *NO_JUDGE] for o in ("proposer=guide", "rewards=language")
    },
    "env=warehouse": ["agent=steering"],
    "rewards=hprs": [
        "env=frozenlake",
        f"rewards.spec='{CONFIG_DIR.parent}/examples/frozenlake.hprs.yaml'",
    ],
    "env=custom": [
        f"env.entry_point='{CONFIG_DIR.parent}/examples/own_env/greenhouse.py:Greenhouse'"
    ],
    **{
        o: ["agent=script", SCRIPT, "agent.knobs.x={value:1,low:0,high:2,meaning:X}"]
        for o in ("env=none", "agent=script")
    },
    "agent=zoo": [
        "agent.zoo.env=CartPole-v1",
        f"agent.zoo.file='{CONFIG_DIR.parent}/tests/fixtures/zoo.yml'",
    ],
    "env=gym": ["env.id=Taxi-v4"],
    "llm=command": ["llm.command=cat"],
    "llm=litellm": ["llm.model=openai/gpt-4o-mini"],
    "llm=replay": [f"llm.tape='{CONFIG_DIR.parent}/tests/fixtures/format_1/study'"],
}


@pytest.mark.parametrize(("more", "gate"), [([], "race"), (["gate.first_seeds=3"], "sequential")])
def test_a_setting_of_the_sequential_gate_names_that_gate(more, gate):
    assert spec_of("proposer=random", "budget.trainings=900", *more).choices["gate"] == gate


@pytest.mark.parametrize("option", [o for o in OPTIONS if o not in ("llm=local", "llm=ollama")])
def test_every_option_makes_a_spec_that_can_be_stored(option, tmp_path):
    model = scripted(tmp_path, stop())
    if option.startswith("llm=") and option != "llm=scripted":
        model = ["llm.api_key=sk-made-up-key"]
    spec = spec_of(*model, option, *NEEDS.get(option, []))
    chosen = "gate=sequential" if option == "gate=auto" else option
    assert chosen.partition("=")[::2] in spec.choices.items()
    assert decode(Spec, encode(spec)) == spec


def test_an_ollama_model_can_be_named_with_the_option():
    with ChatServer(lambda _: stop()) as server:
        spec = spec_of("llm=ollama:tiny:1b", f"llm.api_base={server.url('ollama')}")
    assert spec.choices["llm"] == "ollama" and spec.model.endswith("tiny:1b")


def test_a_key_in_the_environment_does_not_choose_a_paid_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-key")
    with hydra_app() as hydra:
        assert compose(hydra.config_loader, [])[0].hydra.runtime.choices.llm == "local"


def test_settings_as_people_type_them():
    spec = spec_of(
        "proposer=tpe",
        "task=Reach the goal, and don't fall",
        "notes=Leave the rewards alone, please",
        "budget.env_steps=1e8",
        "tune=agent.discount",
        "guardrails.trap_rate=null",
        "guardrails.length={goal:minimize,margin:1}",
        "agent.knobs.learning_rate.high=2",
        "agent.learning_rate=1.5",
    )
    assert spec.task == "Reach the goal, and don't fall"
    assert spec.budget.env_steps == 10**8 and spec.tune == ("agent.discount",)
    assert spec.notes == ("Leave the rewards alone, please",)
    assert [(rail.metric, rail.limit) for rail in spec.guardrails] == [("length", 1)]
    assert spec.baseline.values["agent.learning_rate"] == 1.5
    assert spec.model is None


def test_check_estimates_every_cost_and_spends_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with ChatServer(lambda _: stop()) as server:
        assert main(["check", *server.overrides(), "llm.api_key=sk-made-up-key"]) == 0
    labels = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert {"steps", "minutes", "calls", "tokens", "dollars"} <= labels
    assert server.requests == [] and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("argument", ["--help", "agent.learning_rate=7"])
def test_help_and_refusals_import_nothing_heavy(argument, tmp_path):
    program = (
        f"import sys; from llmrl.cli.main import main; main([{argument!r}]); "
        "print({'torch', 'litellm', 'mlflow', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path
    )
    assert ran.stdout.splitlines()[-1] == "set()"


def test_a_file_of_code_wins_over_start(tmp_path):
    recorded = CONFIG_DIR.parent / "examples/reward_rewrite/study"
    edited = (recorded / "best_rewards.py").read_text().replace('"value": 38.0', '"value": 7.0')
    (tmp_path / "edited.py").write_text(edited)
    settings = ["proposer=tpe", "rewards=code", f"start='{recorded}'"]
    assert spec_of(*settings).baseline.values["rewards.goal_bonus"] == 38
    mine = spec_of(*settings, f"rewards.file='{tmp_path / 'edited.py'}'")
    assert mine.baseline.values["rewards.goal_bonus"] == 7
