from llmrl.cli.main import main
from tests.support.own import FEW, script
from tests.support.studies import run, scripted, tune

# It trains four times as long as it is told to, and a high x leaves no KL divergence.
TRAINS = """
    import json, random, sys
    x, noise = float(sys.argv[1]), random.Random(" ".join(sys.argv)).random() / 100
    kl = float("nan") if x > 0.5 else 1
    print(json.dumps({"total_timesteps": 400, "score": x + noise, "kl": kl}))
"""


def settings(folder):
    own = script(folder, TRAINS, "{x} {seed} {steps}")
    return [*own, "training.steps=100", "+agent.metrics.kl=kl", *FEW]


def test_nan_costs_a_winner_only_in_a_guardrail(tmp_path):
    study = [*settings(tmp_path), *scripted(tmp_path, tune({"agent.x": 0.9})), "budget.cycles=1"]
    free = run(tmp_path / "free", *study)
    assert free["best"]["values"] == {"agent.x": 0.9}
    assert free["baseline"]["test"]["kl"] == 1 and "kl" not in free["best"]["test"]
    assert free["spent"]["env_steps"] == 400 * free["spent"]["trials"]
    guarded = run(tmp_path / "guarded", *study, "+guardrails.kl={goal:minimize,margin:1}")
    assert guarded["cycles"][0]["variants"][0]["failure"]["kind"] == "not_finite"


def test_a_script_that_overruns_its_steps_keeps_within_the_budget(tmp_path):
    summary = run(tmp_path / "s", *settings(tmp_path), "proposer=random", "budget.env_steps=5000")
    assert summary["spent"]["env_steps"] <= 5000 and summary["baseline"]["test"]


def test_check_says_what_makes_the_score(tmp_path, capsys):
    assert main(["check", *settings(tmp_path), "proposer=none", "agent.x=0.9"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "score in what is printed: its last value" in shown
    assert "score in stdout.txt: its only value" in shown and "left out kl" in shown
    assert "trained 400 steps for training.steps=100" in shown
