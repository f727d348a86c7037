"""What the report says of one study, for a reader who knows RL and has never used llmrl."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from llmrl.core.bounds import Bounds
from llmrl.core.candidates import NO_REASON, SALT, SIDE, Candidate, Patch, unified_diff
from llmrl.core.knobs import Value
from llmrl.core.record import Record
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.text import count, duration, show
from llmrl.core.trials import WORST_QUARTILE, Measurement
from llmrl.core.verdicts import ONLY_CHANGE, SealedTest
from llmrl.report import request_text, study_text
from llmrl.report.arms import env_name
from llmrl.report.formatting import dollars, figure
from llmrl.report.html.instructions import script_words
from llmrl.report.views import Rows, Views
from llmrl.trainers.script.command import joined

Table = list[list[str]]  # the first row has the heads

_PROPOSERS = {
    "llm": "A language model, which reads the results so far",
    "hybrid": "A language model says where to look, and Optuna's TPE picks the numbers",
    "hybrid_random": "Random advice on where to look, and Optuna's TPE picks the numbers",
    "policy_search": "A language model, which writes a policy's parameters from earlier scores",
    "guide": "A language model offers a learned reward, skills, a curriculum and goals in turn",
    "rules": "Fixed rules, which pick textbook remedies for what the learning curves show",
    "sampler": "A Bayesian optimizer",
    "tpe": "Optuna's TPE",
    "cmaes": "CMA-ES",
    "random": "Random search",
    "placebo": "Nothing: each variant differs only in its seed, to see how often luck is accepted",
}
_FAR = 1.1  # times the gain, for an upper end that a reader would stumble over
_CAPS = {
    "trainings": "{:,} trainings",
    "minutes": "{:g} minutes",
    "env_steps": "{:,} environment steps",
    "episodes": "{:,} episodes of search",
    "llm_calls": "{:,} calls to the model",
    "tokens": "{:,} tokens",
    "usd": "${:,.2f}",
}
_NO_PRICE = {
    "local": "None: the model ran on the same machine.",
    "ollama": "None: the model ran on Ollama.",
    "replay": "None: an earlier study's replies were replayed. Their cost is in its report.",
    "scripted": "None: the replies came from a file.",
}


class Reason(NamedTuple):
    author: str
    words: str


def question(record: Record, options: Mapping[str, str]) -> Rows:
    spec, aim, every = record.spec, record.spec.objective, Views.all(record.spec.setup)
    sources = (run.outcome.source for run in record.race.runs if run.outcome)
    source = next(filter(None, sources), "") if aim.metric == "score" else ""
    _, _, taken = source.partition(": ")
    of_series = taken and not taken.startswith("its only")
    about = meaning(spec, aim.metric) + f" In the first run, for example, that was {taken}." * bool(
        of_series
    )
    goal = f"{'Raise' if aim.sign > 0 else 'Lower'} the metric “{aim.metric}”."
    rows = [("Goal", goal), (aim.metric, about), *_setup(record, options)]
    if spec.sides:
        return [("A", _side(spec.sides.a)), ("B", _side(spec.sides.b)), *rows]
    if not study_text.is_demo(record):
        if all(views.lists_knobs(spec) for views in every):
            rows.append(("Free to change", _open(spec)))
        rows.append(("Proposed by", _proposer(spec, asked=bool(record.spent.llm_calls))))
    rows += [("User note", note) for note in spec.notes]
    rows += [(head.capitalize(), words) for head, words in request_text.request_rows(record)]
    return rows + [(head.capitalize(), text) for v in every for head, text in v.facts(record)]


def meaning(spec: Spec, metric: str) -> str:
    if metric == WORST_QUARTILE:
        return "The mean score of the worst quarter of the seeds."
    if not spec.setup.is_script:
        return spec.problem.metrics.get(metric, "")
    logged = spec.setup.logged_name(metric)
    source = "training script itself" if spec.is_self_reported else "evaluation"
    what = "Minus what" if logged.startswith("-") else "What"
    return f"{what} the {source} reports as “{logged.removeprefix('-')}”."


def _side(side: str) -> str:
    if "=" in side:
        return f"The setup with {side}"
    return (
        "The working tree, with its uncommitted changes"
        if side == "."
        else f"The git revision {side}"
    )


def _setup(record: Record, options: Mapping[str, str]) -> Rows:
    spec, training = record.spec, record.spec.setup.training
    if spec.setup.is_script:
        commands = {"Training": spec.setup.agent["command"]}
        commands["Evaluation"] = spec.setup.agent["evaluate"]
        rows = [(name, joined(script_words(spec, w))) for name, w in commands.items() if w]
        return rows + ([("Length", count(training.steps, "step"))] if training.steps else [])
    agent, rewards = (
        f"{spec.choices.get(group, 'custom')}. {options.get(group, '')}".strip()
        for group in ("agent", "rewards")
    )
    spaces = (
        f"Observations: {spec.problem.observation_space.rstrip('.')}. "
        f"Actions: {spec.problem.action_space.rstrip('.')}."
    )
    rows = [("Environment", f"{env_name(record)}. {spaces}"), ("Agent", agent)]
    episodes = count(training.eval_episodes, "episode")
    if not training.episodes:
        return [*rows, ("One run", f"Nothing is trained. It plays {episodes} on one seed.")]
    run = f"It trains on one seed for {count(*training.length)}, and is evaluated on {episodes}."
    return [*rows, ("Training reward", rewards), ("One run", run)]


def _open(spec: Spec) -> str:
    knobs = Space(spec.knobs, spec.tune).tunable(spec.baseline).values()
    settings = [knob.name for knob in knobs if knob.kind != "code"]
    code = [knob.name for knob in knobs if knob.kind == "code"]
    parts = [f"{count(len(settings), 'setting')} ({', '.join(settings)})"] * bool(settings)
    parts += [f"the code of {', '.join(code)}"] * bool(code)
    words = " and ".join(parts)
    return f"{words[:1].upper()}{words[1:]}."


def _proposer(spec: Spec, asked: bool) -> str:
    name = study_text.proposer_of(spec)
    words = _PROPOSERS.get(name, f"The user's own proposer, {name}")
    if spec.model and not asked:
        words += ". No call to the model was made"
    elif spec.model and spec.choices.get("llm") == "scripted":
        words = "Replies from a file, in place of a language model"
    elif spec.model and spec.choices.get("llm") == "manual":
        model = spec.model.removeprefix("manual: ")
        words += f". The user pasted each prompt into a chat ({model}), and the reply back"
    elif spec.model and spec.choices.get("llm") == "replay":
        model = spec.model.removeprefix("replay of ").removeprefix("manual: ")
        words += f" ({model}). Its replies were recorded in an earlier study, and replayed in this"
    else:
        words += f" ({spec.model})" if spec.model else ", with no language model"
    if spec.is_race and name != "sampler":
        words += ". Further variants were drawn by a Bayesian optimizer, called the sampler here"
    return f"{words}."


def tested(record: Record) -> Candidate:
    """What the search chose, even where the final test then turned it down."""
    if record.test and record.race.tests:
        return record.race.tests[-1].finalist
    lost = record.test and record.test.finalist
    return lost.candidate if lost else record.incumbent


def settings(record: Record) -> Table:
    """Those that changed, but for code."""
    spec, new = record.spec, tested(record)
    knobs = Space(spec.knobs).knobs_of(new)
    rows = [["Setting", *side_names(record), "Meaning", "Allowed"]]
    for name, value in new.changes_from(spec.baseline).items():
        if name not in (SIDE, SALT) and not _is_text(value):
            old = _value(spec.baseline.values[name]) if name in spec.baseline.values else "-"
            about = [knobs[name].meaning, knobs[name].range] if name in knobs else ["", ""]
            rows.append([name, old, _value(value), *about])
    return rows if rows[1:] else []


def unchanged(record: Record) -> Table:
    old, new = record.spec.baseline.values, tested(record).values
    rows = [
        [knob.name, _value(old[knob.name]), knob.meaning]
        for knob in record.spec.knobs
        if knob.kind != "code" and knob.name in old and old[knob.name] == new.get(knob.name)
    ]
    return [["Setting", "Value", "Meaning"], *rows] if rows else []


def diff(record: Record, old: Candidate, new: Candidate) -> list[str]:
    """Of code and maps. A file has its tuned constants in its text, as in best.patch."""
    setup = record.spec.setup
    before, after = ({**side.values, **setup.edited_files(side)} for side in (old, new))
    names = [name for name, value in after.items() if _is_text(value)]
    sides = (Candidate({name: side.get(name, "") for name in names}) for side in (before, after))
    return unified_diff(*sides).splitlines()


def _is_text(value: Value) -> bool:
    return isinstance(value, str) and "\n" in value


def _value(value: Value) -> str:
    return json.dumps(value) if isinstance(value, tuple | str) else show(value)


def reasons(record: Record) -> list[Reason]:
    """Why its proposers made the winning changes. A sampler may have tuned another's edit."""
    spec, best = record.spec, tested(record)
    patches = [patch for cycle in record.cycles for patch in cycle.proposal.patches]
    code = [k.name for k in spec.knobs if k.kind == "code" and k.name in best.values]
    code = [name for name in code if best.values[name] != spec.baseline.values[name]]
    edits = (
        next((p for p in patches if p.candidate.values.get(name) == best.values[name]), None)
        for name in code
    )
    kept = (study_text.origin(record, each) for each in (*record.accepted[1:], best))
    own = [*filter(None, edits), *(found[1] for found in kept if found)]
    said = (Reason(_credit(record, patch), patch.explanation) for patch in own)
    return [reason for reason in dict.fromkeys(said) if reason.words not in ("", NO_REASON)]


def _credit(record: Record, patch: Patch) -> str:
    """One explanation may be of a whole reply."""
    cycle = next(cycle for cycle in record.cycles if patch in cycle.proposal.patches)
    alike = [each for each in cycle.proposal.patches if each.explanation == patch.explanation]
    which = f"; this is number {alike.index(patch) + 1} of the {len(alike)} that it explains"
    return study_text.credit(record.spec, patch.author) + which * (len(alike) > 1)


def ablation(record: Record) -> tuple[str, Table]:
    """How it was measured, and the table."""
    parts = [part for part in record.ablation if part.note != ONLY_CHANGE]
    if not parts:
        several = len(record.incumbent.changes_from(record.spec.baseline)) > 1
        unknown = "The changes were tested only together, so it is not known which of them matter."
        return record.ablation_note or unknown * several, []
    seeds, metric = count(record.spec.ablation_seeds, "seed"), record.spec.objective.metric
    how = (
        f"Each change was undone in turn, with the others kept, and measured on {seeds}. Changes "
        "depend on each other, so these losses need not add up to the gain, and one can exceed it."
    )
    rows = [[part.knob, study_text.contribution(part)] for part in parts]
    heads = ["Change", f"Gain in {metric} that is lost without it (95% interval)"]
    return f"{how} {record.ablation_note}".strip(), [heads, *rows]


def side_names(record: Record) -> tuple[str, str]:
    return ("A", "B") if record.spec.sides else ("Baseline", "Best variant")


def measured(record: Record, test: SealedTest) -> dict[str, Measurement]:
    old, new = side_names(record)
    start = {"Warm start": test.warm_start} if test.warm_start else {}
    alone = test.best_id == record.spec.baseline.id and not test.finalist
    return {**start, old: test.baseline} | ({} if alone else {new: test.tested})


def method(record: Record, test: SealedTest) -> list[str]:
    """How the claim was tested, in paragraphs."""
    spec, verb = record.spec, study_text.verb(record.spec)
    seeds = count(test.baseline.seeds, "seed")
    if side_names(record)[1] not in measured(record, test):
        return [f"The baseline was {verb} on {seeds} that had no part in any search."]
    if spec.sides:
        how = (
            f"A and B were each {verb} on {seeds}. Seeds were added until the answer was clear or "
            "the budget was spent, and the interval allows for those repeated looks."
        )
    else:
        how = (
            f"After the search, the baseline and the one best variant were each {verb} on {seeds} "
            "that had no part in choosing it. Only this final test counts as evidence."
        )
    widened = "Welch's t interval, widened for an outcome that so few seeds may have missed"
    kind = widened if spec.is_race else "a paired t interval"
    risk = (1 - test.confidence) / 2
    interval = (
        f"The interval of the gain is {kind}. A gain is claimed only if all of it is above zero, "
        f"which luck alone would bring about in some {100 * risk:.3g}% of studies."
    )
    paragraphs = [how, " ".join(filter(None, [interval, _ceiling(spec, test)]))]
    if spec.setup.edit and spec.setup.is_script:
        paragraphs.append(
            "The evaluation always ran from the unedited code, so an edit could change how the "
            "agent is trained, but not how it is scored."
        )
    return paragraphs


def _ceiling(spec: Spec, test: SealedTest) -> str:
    metric, bounds, gain = spec.objective.metric, Bounds.of_test(spec, test), test.tested_gain
    if bounds.width in (gain.high, -gain.low):
        span = f"{metric} lies between {bounds.low:g} and {bounds.high:g}"
        return (
            f"As {span}, the interval is cut off at a difference of {bounds.width:g}, and not "
            "sooner, because the baseline's mean is itself only an estimate."
        )
    at_ceiling = test.tested.spread.get(metric) == 0 and gain.high > _FAR * gain.mean > 0
    if at_ceiling and bounds == Bounds():
        return (
            f"Every seed ended at {figure(test.tested.metrics[metric])}. If that is the best "
            "possible, the interval's upper end is too high: no bounds were declared for it."
        )
    return ""


def each_seed(record: Record) -> Rows:
    """The results behind a race's claim, which are few enough to list."""
    metric, last = record.spec.objective.metric, len(record.tests) - 1
    runs = sorted((run for run in record.race.runs if run.sealed), key=lambda run: run.seed)
    runs = [run for run in runs if record.spec.sides or run.round == last]
    sides = dict.fromkeys(side.id for side in (record.spec.baseline, tested(record)))
    rows = []
    for name, side in zip(side_names(record), sides, strict=False):
        outcomes = [run.outcome for run in runs if run.outcome and run.candidate.id == side]
        if values := [figure(each.metrics[metric]) for each in outcomes if metric in each.metrics]:
            rows.append((name, ";  ".join(values)))
    return rows


def metrics(record: Record, test: SealedTest) -> Table:
    def cell(side: Measurement, name: str) -> str:
        spread = f" ± {figure(side.spread[name])}" if name in side.spread else ""
        return figure(side.metrics[name]) + spread if name in side.metrics else "-"

    sides = measured(record, test)
    names = [*study_text.key_metrics(record.spec, test.baseline), *test.baseline.metrics]
    rows = [
        [name, *(cell(side, name) for side in sides.values()), meaning(record.spec, name)]
        for name in dict.fromkeys(names)
    ]
    return [["Metric", *sides, "Meaning"], *rows]


def guardrails(record: Record) -> Table:
    test, (old, new) = record.test, side_names(record)
    rows = [["Guardrail", "Rule", old, new, "In the final test"]]
    for rail in record.spec.guardrails:
        rule = f"may {'fall' if rail.sign > 0 else 'rise'} by at most {rail.limit:g}"
        if rail.margin != rail.limit and not record.spec.is_race:
            rule += f" in all, and by {rail.margin:g} in one change"
        sides = measured(record, test) if test else {}
        values = [sides[name].metrics.get(rail.metric) for name in (old, new) if name in sides]
        shown = [figure(value) for value in values if value is not None]
        state = "-"
        if len(shown) == 2:
            loss = rail.sign * ((values[0] or 0.0) - (values[1] or 0.0))
            state = "held" if loss <= rail.limit + 1e-9 else "BROKEN"
        rows.append([rail.metric, rule, *[*shown, "-", "-"][:2], state])
    return rows if rows[1:] else []


def guardrail_rejections(record: Record) -> int:
    entries = (entry for cycle in record.cycles for entry in cycle.verdict.variants)
    return sum("guardrail" in entry.flags for entry in entries)


def cost(record: Record) -> Rows:
    spec, spent = record.spec, record.spent
    runs = count(spent.trials, "run")
    if spent.trainings and round(spent.trainings, 1) != spent.trials:
        runs += f". Some were cut short, so they cost as much as {spent.trainings:,.1f} whole ones"
    steps = f", with {count(spent.env_steps, 'environment step')}" if spent.env_steps else ""
    inside = f"The runs' own times add up to {duration(record.trial_seconds)}."
    rows = [
        ("Training" if study_text.verb(spec) == "trained" else "Playing", f"{runs}{steps}."),
        ("Time", f"It took {duration(record.seconds)}. {inside}"),
    ]
    if spent.llm_calls:
        tokens = f", {count(spent.tokens, 'token')}" if spent.tokens else ""
        unknown = _NO_PRICE.get(spec.choices.get("llm", ""), "Not known: no price was recorded.")
        price = f"{dollars(spent.usd)} for the model, at list prices."
        rows += [("Model", f"{count(spent.llm_calls, 'call')}{tokens}.")]
        rows += [("Dollars", price if spent.usd else unknown)]
    else:
        rows.append(("Model", "None was called."))
    budget = vars(record.budget)
    caps = [words.format(budget[name]) for name, words in _CAPS.items() if budget[name] is not None]
    caps += [] if spec.is_race or study_text.is_demo(record) else [count(budget["cycles"], "cycle")]
    return [*rows, ("Budget", f"At most {', '.join(caps)}.")] if caps else rows
