from llmrl.config.api import sweep_specs
from llmrl.driver.planning.plan import plan_rows


def plan(*overrides):
    (spec,) = sweep_specs(list(overrides), None)
    return dict(plan_rows(spec, spec.budget))


def test_a_search_shows_what_may_move_and_by_how_much():
    rows = plan("proposer=tpe", "tune=[agent.discount]", "budget.cycles=3")
    assert list(rows)[:3] == ["task", "setup", "objective"]
    assert rows["guardrail"].startswith("trap_rate may rise by 0.05")
    assert rows["may change"].startswith("agent: discount=") and "," not in rows["may change"]
    assert rows["proposer"] == "tpe with no model"
    assert rows["work"].startswith("up to 3 cycles") and "budget.cycles=3" in rows["caps"]


def test_training_alone_shows_no_knobs_or_guardrails():
    rows = plan("proposer=none")
    assert not rows.keys() & {"may change", "guardrail"}
    assert rows["work"].startswith("the baseline on")
