import json
import shutil

import pytest

from llmrl.cli.main import main
from llmrl.core.errors import BadInput, Halt
from llmrl.core.overrides import quote
from llmrl.language import IntegratedLLMAgent, LLMGuidedConfig, SkillLibrary, load_preferences
from llmrl.llm.tape import read_calls
from llmrl.presets.language.state import LanguageState
from llmrl.report.mlflow.view import build_view
from llmrl.search.folder import read_study
from tests.support.chat_server import KEY as KEY_VALUE
from tests.support.chat_server import ChatServer, Error
from tests.support.language import (
    DOOR,
    GOAL,
    KEY,
    NO_JUDGE,
    PRESET,
    SMALL,
    TO_GOAL,
    TO_TRAP,
    TRAP,
    rule_server,
    skills_reply,
    spec_of,
)
from tests.support.studies import ROOT, run, scripted, summary_of

pytestmark = pytest.mark.model

STORED = ROOT / "tests/fixtures/format_1_language"
ONLY_REWARD = ["budget.cycles=1", "language.comparisons=15", "language.gather_steps=3000"]


def test_a_sentence_changes_the_behaviour_through_an_outage(tmp_path, capsys):
    def failing_once(asked):
        return Error(503, "down") if len(server.requests) == 8 else rule_server(asked)

    with ChatServer(failing_once) as server:
        model = [
            "llm=openai",
            f"llm.api_base={server.url()}",
            f"llm.api_key={KEY_VALUE}",
            "llm.retries=0",
        ]
        with pytest.raises(Halt, match="resume"):
            run(tmp_path, *PRESET, *SMALL, *ONLY_REWARD, *model, f"task={quote(TO_TRAP)}")
        assert len(LanguageState.of(read_study(tmp_path)).comparisons) == 3
        assert main(["resume", str(tmp_path), f"llm.api_key={KEY_VALUE}"]) == 0
    prompts = [call.messages for call in read_calls(tmp_path)]
    assert len(set(prompts)) == len(prompts) == len(server.requests) - 1 <= 2 * 15

    summary, said = summary_of(tmp_path), capsys.readouterr().out
    assert (
        summary["baseline"]["test"]["trap_rate"] < 0.2 < 0.8 < summary["best"]["test"]["trap_rate"]
    )
    assert summary["language"]["judged_by_model"] and summary["language"]["behaviour"][TRAP] > 0.8
    assert "as judged by the model" in said and "The environment's own score went from" in said
    assert f"likes       {TRAP}" in said and "language.reward_model=" in said
    assert {each.source for each in load_preferences(tmp_path)} == {summary["model"]}
    view = build_view(read_study(tmp_path), tmp_path, list(read_calls(tmp_path)))
    logged = {name for name, _ in view.parent.points}
    assert {
        "reward.extrinsic",
        "reward.intrinsic",
        "reward.language",
        "test.judged_score",
    } <= logged
    assert {"reward_model.json", "comparisons.jsonl"} <= {path.name for path in view.files}
    assert main(["watch", str(tmp_path), "--stats"]) == 0
    assert capsys.readouterr().out.count("failure") >= 8  # it seeks traps, but the grid is slippery


def test_skills_are_gated_kept_and_reused(tmp_path):
    library = tmp_path / "skills.json"
    task = [*NO_JUDGE, "env=key_door", f"language.library='{library}'", "test_seeds=2"]
    task += ["env.layout='..S#..../...D..../K..#...G'", "env.step_limit=25", "gate.looks=[8]"]
    skills = skills_reply(KEY, DOOR, GOAL)

    def study(name, replies, *more):
        model = [*scripted(tmp_path, *replies)[:2], *PRESET]
        return run(tmp_path / name, *model, *task, *more)

    replies = [skills_reply("fly away"), skills, '{"order": ["door_open"]}', *["nonsense"] * 4]
    first = study("first", replies, "training.episodes=200")
    assert [cycle["verdict"] for cycle in first["cycles"]] == ["accepted", "rejected", "invalid"]
    assert first["gain"]["mean"] == 1 and not first["language"]["judged_by_model"]
    uses = [skill.uses for skill in SkillLibrary(library).skills]
    assert main(["resume", str(tmp_path / "first")]) == 0
    assert [skill.uses for skill in SkillLibrary(library).skills] == uses and uses[0] == 200

    second = study("second", [skills], "training.episodes=1", "budget.cycles=1")
    assert second["best"]["test"]["success_rate"] == 1
    assert f"step 1: {KEY} (succeeds" in next(read_calls(tmp_path / "second")).messages[-1].content
    assert SkillLibrary(library).skills[0].uses == 201


def test_python_trains_instructs_again_and_decomposes(tmp_path):
    quick = ["proposer=none", "test_seeds=2", "gate.screen_seeds=2", "tracking.uri=null"]
    model = scripted(tmp_path, skills_reply("the agent is at the top", GOAL))[:2]
    config = LLMGuidedConfig("gridworld_small", overrides=[*quick, *model], folder=tmp_path)
    agent = IntegratedLLMAgent(config)
    with pytest.raises(BadInput, match="Call train first"):
        agent.evaluate(TO_GOAL)
    stored = load_preferences(STORED / "two_tasks.csv")
    assert agent.train_from_preferences(stored).comparisons == len(stored)
    agent.train(TO_GOAL, num_episodes=200)
    good, bad = (agent.evaluate(task, num_episodes=20) for task in (TO_GOAL, TO_TRAP))
    assert good["success_rate"] == bad["success_rate"] > 0.8
    assert good["judged_score"] > 0 > bad["judged_score"]
    agent.train(TO_TRAP, num_episodes=1)
    assert agent.evaluate(TO_TRAP, num_episodes=20)["trap_rate"] > 0.8
    odd = "Go up, then to the ${goal}."
    assert [skill.subgoal for skill in agent.decompose(odd)] == ["the agent is at the top", GOAL]
    assert odd in next(read_calls(tmp_path / "skills_1")).messages[-1].content


def test_the_stored_model_agent_and_library_are_still_of_use(tmp_path):
    study = shutil.copytree(STORED / "study", tmp_path / "old")
    library = shutil.copy(STORED / "skills.json", tmp_path)
    reused = [f"language.reward_model='{study}'", f"agent.experience='{study}'", "proposer=none"]
    reused += [f"language.library='{library}'", "training.episodes=1", "test_seeds=2"]
    summary = run(tmp_path / "new", *PRESET, *SMALL, *reused, f"task={quote(TO_TRAP)}")
    assert summary["model"] is None and summary["best"]["test"]["trap_rate"] > 0.8
    old, new = (
        LanguageState.of(read_study(study)).taught,
        LanguageState.of(read_study(tmp_path / "new")).taught,
    )
    assert sum(new.scores.members, ()) == pytest.approx(sum(old.scores.members, ()), abs=0.01)
    assert [skill.policy for skill in new.skills] == [{0: 1}]


def test_check_counts_the_comparisons(capsys):
    assert main(["check", *PRESET, *SMALL, "llm=manual", "language.comparisons=7"]) == 0
    assert "calls       17," in capsys.readouterr().out


def test_a_gymnasium_id_finds_its_preset():
    assert "env=cartpole" in LLMGuidedConfig("CartPole-v1").as_overrides()
    assert "env.id='Taxi-v4'" in LLMGuidedConfig("Taxi-v4").as_overrides()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["language.labels=peple"], "Give llm, person or a file"),
        (["language.model_type=json:JSONDecoder"], "Subclass LanguageRewardModel"),
        (["use_reward_model=true", "language.encoder='not a name'"], "language.encoder=not a"),
        ([f"language.reward_model='{STORED}/study'", "language.labels=person"], "would do nothing"),
        (["rewards.language_weight=2"], "leaves no language reward"),
        (["segments.enabled=true", "training.steps=500"], "cannot train in segments"),
        (["agent=random", "rewards=native", "language.comparisons=3"], "would do nothing here"),
    ],
)
def test_bad_settings_are_refused(overrides, message):
    with pytest.raises(BadInput, match=message):
        spec_of(*overrides)


def test_a_damaged_library_is_refused_before_anything_runs(tmp_path):
    (tmp_path / "skills.json").write_text(json.dumps({"format": 1, "skills": [{"name": "x"}]}))
    with pytest.raises(BadInput, match="not a list of skills"):
        spec_of(f"language.library='{tmp_path / 'skills.json'}'")
