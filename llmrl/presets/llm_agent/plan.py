"""What it will cost for models to be the agent, found without asking them."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, cast

from llmrl.agents.untrained import Random
from llmrl.core.budget import Budget, Spent
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest
from llmrl.driver.building import check_model, make_llm
from llmrl.driver.planning.model_cost import cap_override
from llmrl.llm.catalog import estimate_tokens
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Question
from llmrl.llm.limits import worst_case
from llmrl.presets.llm_agent.agent import Player
from llmrl.presets.llm_agent.preset import Play, control_runs, run_length
from llmrl.presets.llm_agent.run import Rollout, make_player, roll_out
from llmrl.report.arms import env_name
from llmrl.report.formatting import dollars
from llmrl.trainers.plan import Parts
from llmrl.trainers.problem import spaces_of

Row = tuple[str, str]

_SAMPLES = 12
_REPLY_TOKENS = 4  # a bare number
_MARGIN = 1.25  # on an estimate that may fall a little short
_TRIMMED = 0.75  # a history that is halved whenever it fills the window is this full on average
_FALLBACKS = {"random": "a random action", "first": "the first action"}


class _Cost(NamedTuple):
    """`most_usd` has every attempt fill its room. Dollars are None where no price is known.

    `held` is what a cap must have left for the longest request to be sent.
    """

    calls: int
    tokens: float
    usd: float | None
    most_usd: float | None
    held: Spent


def play_rows(
    specs: Sequence[Spec], budget: Budget, in_flight: int, asks_model: bool = True
) -> list[Row]:
    models = {digest(spec.llm): spec for spec in specs}.values()
    envs = [f"{env_name(Record.start(spec))} ({spec.problem.step_limit})" for spec in specs]
    controls = [name for spec in specs for name in Play.of(spec.setup).controls]
    runs = sum(spec.test_seeds for spec in specs)
    lengths = _listed([f"{run_length(spec):,}" for spec in specs], " or ")
    lines = [line for spec in models if asks_model for line in check_model(spec, budget)]
    alone = sum(map(control_runs, specs)) - runs
    further = f", and in {count(alone, 'run')} without the model" if alone else ""
    rows = [
        ("players", "\n".join(dict.fromkeys(lines or [str(spec.model) for spec in models]))),
        ("controls", f"{_listed(controls)}, on the same seeds and steps{further}"),
        ("envs", f"{_listed(envs)}; in brackets, the most steps in an episode"),
        ("shown", _listed([_shown(spec) for spec in specs], "\n")),
        ("illegal", _listed([_illegal(spec) for spec in specs], "\n")),
        ("work", f"{count(runs, 'run')} of {lengths} steps"),
    ]
    together = any(spec.llm and make_llm(spec.llm).concurrent() for spec in models)
    costs: dict[str, list[_Cost]] = {}
    for spec, cost in zip(specs, _costs(specs), strict=True):
        costs.setdefault(str(spec.model), []).append(cost)
    rows += _cost_rows(costs, f"at most {in_flight} in flight" if together else "one at a time")
    caps = {k: cap for k, cap in vars(budget).items() if cap is not None and k != "cycles"}
    said = " ".join(f"budget.{name}={cap:.10g}" for name, cap in caps.items())
    rows.append(("caps", f"{said}, over all the runs together" if caps else "none"))
    return rows + _warnings([cost for own in costs.values() for cost in own], budget)


def sample_questions(spec: Spec, conversation: Conversation | None = None) -> list[Question[int]]:
    """The questions at evenly spaced steps of a run of random play, from the first on."""
    rollout, seed = Rollout(), spec.seeds.draw("smoke", 0, 1)[0]
    for _ in roll_out(
        Parts.of(spec.setup, spec.baseline), Random().make, seed, run_length(spec), rollout
    ):
        pass
    player = cast(Player, make_player(spec, conversation)(*spaces_of(spec.setup.env), seed))
    places = {round(n * (run_length(spec) - 1) / (_SAMPLES - 1)) for n in range(_SAMPLES)}
    questions = []
    for place, step in enumerate(rollout.steps):
        if place in places:
            questions.append(player.question(step.state))
        player.observe(*step[1:7])
    return questions


def run_costs(specs: Sequence[Spec]) -> list[Spent]:
    """What one run of each study is likely to spend on its model."""
    return [
        Spent(
            llm_calls=run_length(spec),
            tokens=round(cost.tokens / spec.test_seeds),
            usd=(cost.usd or 0) / spec.test_seeds,
        )
        for spec, cost in zip(specs, _costs(specs), strict=True)
    ]


def caps_for(specs: Sequence[Spec], runs: int | None = None) -> Spent:
    """Caps that pay for all the runs, or for so many of each study, if replies are bare numbers."""
    shares = [1 if runs is None else runs / spec.test_seeds for spec in specs]
    return _enough(_costs(specs), shares)


def _enough(costs: Sequence[_Cost], shares: Sequence[float]) -> Spent:
    parts = list(zip(costs, shares, strict=True))
    tokens = _MARGIN * sum(cost.tokens * share for cost, share in parts)
    usd = _MARGIN * sum((cost.usd or 0) * share for cost, share in parts)
    return Spent(
        llm_calls=round(sum(cost.calls * share for cost, share in parts)),
        tokens=round(tokens) + max(cost.held.tokens for cost in costs),
        usd=usd + max(cost.held.usd for cost in costs),
    )


def _costs(specs: Sequence[Spec]) -> list[_Cost]:
    sizes: dict[str, list[int]] = {}
    costs = []
    for spec in specs:
        if (key := repr((spec.setup, spec.task, spec.notes))) not in sizes:
            prompts = (question.render(question.history) for question in sample_questions(spec))
            sizes[key] = [estimate_tokens(messages[0].content) for messages in prompts]
        costs.append(_cost(spec, sizes[key]))
    return costs


def _warnings(costs: Sequence[_Cost], budget: Budget) -> list[Row]:
    needs = {
        "llm_calls": sum(cost.calls for cost in costs),
        "tokens": sum(cost.tokens for cost in costs),
        "usd": sum(cost.usd or 0 for cost in costs),
    }
    caps = {name: cap for name in needs if (cap := getattr(budget, name)) is not None}
    if low := [name for name, cap in caps.items() if cap < needs[name]]:
        share = min(caps[name] / needs[name] for name in low)
        enough = _enough(costs, [1] * len(costs))
        more = " ".join(cap_override(name, getattr(enough, name)) for name in low)
        said = f"budget.{low[0]} pays for about {share:.0%} of the runs, and {more} for all."
        return [("warning", said)]
    return []


def _cost_rows(costs: Mapping[str, Sequence[_Cost]], pace: str) -> list[Row]:
    everything = [cost for own in costs.values() for cost in own]
    calls, tokens = sum(c.calls for c in everything), sum(c.tokens for c in everything)
    prices = [_dollars(everything)]
    if len(costs) > 1 and prices != ["$0"]:
        prices += [f"{model}: {_dollars(own)}" for model, own in costs.items()]
    return [
        ("calls", f"{calls:,}, and one more for each reply that is sent back; {pace}"),
        ("tokens", f"about {float(f'{tokens:.2g}'):,.0f}, as each prompt repeats the history"),
        ("dollars", "\n".join(prices)),
    ]


def _cost(spec: Spec, sizes: Sequence[int]) -> _Cost:
    assert spec.llm is not None
    llm, calls = make_llm(spec.llm), spec.test_seeds * run_length(spec)
    window, room = llm.window(), llm.reply_room()
    fitted = [s if not window or s + room <= window else _TRIMMED * (window - room) for s in sizes]
    prompt = max(round(fmean(fitted)), 0)
    usual, worst = llm.price(prompt, _REPLY_TOKENS), llm.price(prompt, room)
    return _Cost(
        calls,
        calls * (prompt + _REPLY_TOKENS),
        None if usual is None else calls * usual,
        None if worst is None else calls * worst * spec.setup.agent["attempts"],
        worst_case(llm, round(max(fitted)), room),
    )


def _dollars(costs: Sequence[_Cost]) -> str:
    if any(cost.usd is None for cost in costs):
        return "not known, for want of a price"
    usual, most = sum(c.usd or 0 for c in costs), sum(c.most_usd or 0 for c in costs)
    if not most:
        return "$0"
    said = [dollars(usd) for usd in (usual, most)]
    return f"about {said[0]} for bare numbers; {said[1]} if every attempt reasons to llm.max_tokens"


def _shown(spec: Spec) -> str:
    agent = spec.setup.agent
    past = f"its steps in this {agent['history']}"
    past += "" if agent["memory"] is None else f", up to {agent['memory']:,}"
    return f"{'the task, ' * agent['describe']}the state, the last reward, the actions, and {past}"


def _illegal(spec: Spec) -> str:
    agent = spec.setup.agent
    return (
        f"a step gets {count(agent['attempts'], 'attempt')}, then {_FALLBACKS[agent['fallback']]}"
    )


def _listed(words: Sequence[str], joint: str = ", ") -> str:
    return joint.join(dict.fromkeys(words))
