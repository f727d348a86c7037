import csv
import io
import shutil
from itertools import takewhile

import pytest

import llmrl
from llmrl.cli.main import main
from llmrl.config import launching
from llmrl.report.mlflow.view import build_view
from llmrl.report.viewer import playing
from llmrl.search.folder import read_study
from tests.support.policies import BALANCER, prompts, script, spec_of
from tests.support.studies import summary_of

REPLIES = [BALANCER, *([step, *[0] * 9] for step in range(1, 6))]
FEEDBACK = ["proposer.feedback_interval=2", "proposer.warmup=2", "budget.cycles=5"]


def overrides(folder, *more):
    quick = [
        "experiment=policy_search",
        "test_seeds=5",
        "tracking.uri=null",
        "gate.final_looks=[8]",
    ]
    return [*quick, *more, f"hydra.run.dir='{folder}'"]


def test_the_command_line_wins_over_the_preset(tmp_path):
    assert spec_of(*script(tmp_path)).choices["env"] == "cartpole"
    spec = spec_of("env=frozenlake", "proposer=cmaes", "proposer.sigma=0.5", "budget.cycles=7")
    assert (spec.choices["env"], spec.proposer["sigma"], spec.budget.cycles) == (
        "frozenlake",
        0.5,
        7,
    )
    assert spec.guardrails == () and spec.episodes_per_trial == 1


@pytest.mark.pictures
def test_a_sampler_s_cycles_stay_readable_and_take_no_hydra_job(tmp_path, capsys, monkeypatch):
    monkeypatch.delattr(launching.Launcher, "call")
    settings = overrides(tmp_path, "proposer=random", "budget.cycles=150")[:-1]
    assert main(["-m", *settings, f"hydra.sweep.dir='{tmp_path}'"]) == 0
    (folder,) = [path.parent for path in tmp_path.rglob("summary.json")]
    summary, output = summary_of(folder), capsys.readouterr().out
    assert len(output.splitlines()) < 60
    seen, sealed = summary["best_seen"]["screen"]["score"], summary["best"]["test"]["score"]
    assert f"best seen   score {seen:.2f}" in output and f"against {sealed:.2f}" in output
    assert "found by    random; no model" in output
    rows = list(csv.DictReader((folder / "overall_log.csv").read_text().splitlines()))
    assert [float(row["score"]) for row in rows] == pytest.approx(
        [cycle["variants"][0]["screen"]["score"] for cycle in summary["cycles"]]
    )
    assert float(rows[-1]["best_seen"]) == pytest.approx(seen)
    assert (folder / "training_progress.png").read_bytes().startswith(b"\x89PNG")
    children = build_view(read_study(folder), folder, []).children
    assert [run.tags["verdict"] for run in children if "verdict" in run.tags] == ["accepted"]


def test_a_finalist_s_luck_on_other_episodes_is_not_the_best_seen(tmp_path):
    llmrl.run(overrides(tmp_path, "proposer=cmaes", "env=frozenlake", "budget.episodes=1500"))
    record, series = read_study(tmp_path), {True: set(), False: set()}
    for cycle in record.cycles:
        series[cycle.verdict.leader is not None].add(cycle.proposal.screening.series)
    assert series[True] == {0} and 1 in series[False]


def test_watching_an_unfinished_search_plays_its_best_seen(tmp_path, capsys):
    llmrl.run(overrides(tmp_path, *script(tmp_path, *REPLIES)))
    journal = tmp_path / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(takewhile(lambda line: '"Stopped"' not in line, lines)))
    assert main(["watch", str(tmp_path), "--stats", "--envs=2"]) == 0
    shown = capsys.readouterr().out.rpartition("cartpole, ")[2]
    assert shown.startswith("the best seen so far") and "mean reward 500" in shown


def test_comments_reach_the_prompt_and_survive_resume_and_replay(tmp_path):
    file, study = tmp_path / "comments.txt", tmp_path / "study"
    file.write_text("It drifts {{ left }}.\nSteadier now.\n")
    given = [*FEEDBACK[:2], f"proposer.feedback_file='{file}'", *script(tmp_path, *REPLIES)]
    llmrl.run(overrides(study, *given, "budget.cycles=3"))
    file.unlink()
    assert main(["resume", str(study), "budget.cycles=5"]) == 0
    comment = f'params: {BALANCER}; comment: "It drifts {{{{ left }}}}."'
    assert [comment in prompt for prompt in prompts(study)] == [False, False, True, True, True]
    assert "Steadier now." in prompts(study)[-1]

    copy = shutil.copytree(study, tmp_path / "copy")
    again = llmrl.run(overrides(tmp_path / "again", *FEEDBACK, "llm=replay", f"llm.tape='{copy}'"))
    assert again["comments"] == summary_of(study)["comments"]
    assert prompts(tmp_path / "again") == prompts(study)


def test_with_no_screen_it_saves_an_animation_and_asks(tmp_path, monkeypatch, capsys):
    keyboard = io.StringIO("Too jerky.\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    monkeypatch.setattr(playing, "has_screen", lambda: False)
    apart = "proposer.include_feedback_with_params=false"
    replies = script(tmp_path, *([action] * 9 for action in (1, 2, 3)))
    settings = ["env=maze", "env.step_limit=5", *FEEDBACK[:2], "budget.cycles=3", apart, *replies]
    llmrl.run(overrides(tmp_path / "study", *settings))
    assert (tmp_path / "study/feedback/after_2.gif").read_bytes().startswith(b"GIF")
    assert "after_2.gif" in capsys.readouterr().out
    assert '\ncomment: "Too jerky."' in prompts(tmp_path / "study")[-1]


def test_with_no_terminal_it_says_so_at_the_start(tmp_path, capsys):
    summary = llmrl.run(overrides(tmp_path / "study", *FEEDBACK, *script(tmp_path, *REPLIES)))
    assert "no terminal" in capsys.readouterr().out.partition("\nbaseline")[0]
    assert len(summary["cycles"]) == 5 and not summary["comments"]
