"""The config for a user's training script.

The options come from `--help`. A script whose code shows no parser is not called for that, as it
would train. A YAML or JSON file that the command names replaces the defaults that it holds. `uv
run`, `poetry run`, `pdm run` and `pipenv run` are replaced by their Python, as they would take each
training's copy for a new project. An absolute output path moves to `{dir}`.

With `--run`, the script trains once in a private copy of the folder. An evaluation's return is
taken before the training's, and a file's before a printed one. Ctrl-C ends that run early, and a
slow run raises `limits.seconds` to five times its length. Without a run, the results are guessed
from the script's code.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from llmrl.cli.init.config_text import BUDGET, holding, inline, spec_of
from llmrl.cli.init.evaluator import (
    FILE,
    evaluation,
    evaluator_text,
    holds_model,
    is_altered,
    saves_model,
    tasks_of,
)
from llmrl.cli.init.knobs import exploring, open_knobs, unopened
from llmrl.cli.init.probe import may_run, read_options, run_once, try_evaluation
from llmrl.cli.init.returns import Found, guess
from llmrl.cli.init.sources import has_help, sources_of
from llmrl.cli.init.template import Template, separate_trials, template_of
from llmrl.cli.init.zoo import is_zoo, zoo_config
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.text import count, shorten
from llmrl.storage.files import write_text
from llmrl.trainers.script.series import is_evaluation

_CONFIG = """\
defaults:
  - override /agent: script

task: Earn the highest return.  # tell the model what the script trains
{budget}{limits}
agent:
  # It runs in a private copy of this folder, with no shell. {{dir}} is the trial's own.
  command: {command}{variables}{unseeded}
  results: {results}  # stdout, stderr, monitor, tensorboard, or a file's name
  score: {score}  # the name of the number to raise; -loss lowers `loss`{others}{curve}
  knobs:  # each is {{NAME}} in the command. The model reads the meanings
{knobs}
"""
_UNSEEDED = "\n  seeded: false  # it must draw a new seed each time. Better, pass it {seed}"
_NO_KNOB = "# lr: {value: 0.001, low: 0.0001, high: 0.01, scale: log, meaning: Higher is faster.}"
_CURVE = "\n  curve: {}  # the learning curve, for early stopping and the model"
_MOST_LISTED = 60
_EVALUATE = "python evaluate.py {trained}/MODEL_FILE --seed {seed}"
_PRINTED = Found("stdout", "score")
_SLOWEST = 5  # times the baseline's seconds, which leaves room for costly knobs and busy cores


@dataclass
class _Draft:
    """`returns` has the score first, and then others that could be.

    `offered` is an evaluation that the user must look at before it is switched on.
    """

    template: Template
    sources: dict[Path, str]
    folder: Path
    evaluate: str | None
    edit: Sequence[str]
    offered: str | None = None
    returns: list[Found] = field(default_factory=list)
    curve: dict[str, str] | None = None
    seconds: int | None = None
    advice: list[str] = field(default_factory=list)

    @property
    def code(self) -> str:
        return "\n".join(self.sources.values())

    @property
    def text(self) -> str:
        template, (best, *others) = self.template, self.returns or [_PRINTED]
        knobs = [f"{name}: {inline(knob)}" for name, knob in template.knobs.items()] or [_NO_KNOB]
        knobs += [f"# Left closed, {each}." for each in self.closed]
        notes = [f"Take care with {each}." for each in self.risky]
        if flags := unopened(template):
            listed = ", ".join(flags[:_MOST_LISTED]) + ", ..." * (len(flags) > _MOST_LISTED)
            notes.append(f"Also seen, and left closed, as no safe range is known: {listed}")
        for note in notes:
            knobs += [f"# {line}" for line in textwrap.wrap(note, 94, break_on_hyphens=False)]
        return self.with_scoring(
            _CONFIG.format(
                budget=BUDGET,
                limits=f"\nlimits:\n  seconds: {self.seconds}\n" if self.seconds else "",
                command=inline(template.command),
                variables=f"\n  variables: {inline(template.variables)}" * bool(template.variables),
                unseeded="" if template.seeded else _UNSEEDED,
                results=inline(best.results),
                score=inline(best.score),
                others="".join(f"\n  # Or {inline(each._asdict())}" for each in others[:3]),
                curve=_CURVE.format(inline(self.curve)) if self.curve else "",
                knobs="\n".join(f"    {line}" for line in knobs),
            )
        )

    @property
    def closed(self) -> list[str]:
        return [f"{', '.join(flags)}: {reason}" for reason, flags in self.template.fixed.items()]

    @property
    def risky(self) -> list[str]:
        names = exploring(self.template)
        if not names or self.evaluate or any(map(is_evaluation, next(iter(self.returns), ()))):
            return []
        return [
            f"{', '.join(names)}: less exploration raises a score of training episodes with no "
            "better agent. Score an evaluation, or close what sets the exploration"
        ]

    def with_scoring(self, text: str) -> str:
        """`text` ends in the agent's settings."""
        if self.evaluate:
            text += f"  evaluate: {inline(self.evaluate)}  # it gives the results\n"
        elif self.offered:
            text += f"  # evaluate: {inline(self.offered)}  # with results: stdout, score: score\n"
        elif self.edit:
            text += f"  # evaluate: {inline(_EVALUATE)}  # yours: it prints the score\n"
        if self.edit:
            off = "" if self.evaluate else "# "
            text += f"  {off}edit: {inline(self.edit)}  # the files that the model may change\n"
        return text + "  # show: [FILE]  # code that the model may read, such as the algorithm's\n"


def script_config(
    typed: str,
    keys: TypedKeys,
    folder: Path,
    run: bool | None,
    edit: Sequence[str],
    evaluate: str | None,
) -> tuple[str, list[str]]:
    """The config's settings, and what to tell the user. An evaluator is written in `folder`."""
    template = template_of(typed, keys)
    evaluate = evaluate and keys.taken_out_of_command(evaluate)
    draft = _Draft(template, sources_of(template.words), folder, evaluate, edit)
    with holding(keys):
        if is_zoo(template, draft.code):
            text = draft.with_scoring(zoo_config(template) + "  results: stdout\n" * bool(evaluate))
        else:
            _find_knobs(draft)
            if edit:  # a wrong path must not cost a training
                spec_of(replace(draft, evaluate="{python} {trained}").text)
            (_find_results if may_run(run) else _guess_results)(draft)
            draft.advice += [f"take care with {each}" for each in draft.risky]
            text = draft.text
        spec = spec_of(text)
    names = [knob.name.removeprefix("agent.") for knob in spec.knobs if knob.kind != "code"]
    if edit and not draft.evaluate:
        draft.advice.append("give agent.evaluate, and then switch on agent.edit, which needs it")
    print(f"Found {count(len(names), 'hyperparameter')}: {', '.join(names)}".removesuffix(": "))
    if spec.edited:
        print(f"The model may edit {', '.join(spec.edited)}")
    return text, draft.advice


def _find_knobs(draft: _Draft) -> None:
    template = draft.template
    if has_help(draft.code) or not draft.sources:
        try:
            template.options = read_options(template, is_hydra="hydra.main" in draft.code)
        except (BadInput, TrialError) as error:
            draft.advice.append(
                f"see why --help failed: only what you typed is known. {_end(error)}"
            )
    separate_trials(template)
    open_knobs(template)
    draft.advice += [f"leave closed {each}" for each in draft.closed]
    if not template.knobs:
        draft.advice.append(
            "add hyperparameters under agent.knobs: none was found among its arguments"
        )
    if not template.seeded:
        draft.advice.append("pass it {seed} if it takes one: no option for a seed was found")


def _find_results(draft: _Draft) -> None:
    spec = spec_of(replace(draft, edit=()).text)
    options = [each.name for each in draft.template.arguments() if each.name != "score"]
    with run_once(spec, options) as probe:
        draft.returns = [*probe.returns]
        if not draft.evaluate and holds_model(probe.folder) and _add_evaluator(draft, probe.folder):
            print(f"The score is the saved model's mean return, by {draft.evaluate}.")
        elif probe.returns:
            print(f"The score is {probe.returns[draft.returns[0]]}.")
        else:
            logged = shorten(", ".join(probe.names), 600) or "no numbers that llmrl can read"
            draft.advice.append(f"set agent.results and agent.score: no return is among {logged}")
    if draft.evaluate or (draft.returns and draft.returns[0] in probe.finals and probe.seconds):
        draft.curve = next(iter(probe.curves), None)
        if draft.curve:
            print("The learning curve is {score} in {results}.".format(**draft.curve))
        else:
            draft.advice.append(
                "for early stopping, log the training's return as it goes, and name it in "
                "agent.curve: the score is one final value"
            )
    if (seconds := math.ceil(_SLOWEST * (probe.seconds or 0))) > spec.setup.limits.seconds:
        draft.seconds = seconds
    if not probe.seconds:
        draft.advice.append(f"set limits.seconds if it takes over {spec.setup.limits.seconds:g}")


def _guess_results(draft: _Draft) -> None:
    if draft.edit and not draft.evaluate and saves_model(draft.sources) and _add_evaluator(draft):
        return
    guessed = None if draft.evaluate else guess(draft.code)
    draft.returns = [guessed] if guessed else []
    how = "are a guess from its code" if guessed else "were not looked for"
    draft.advice.append(f"check agent.results and agent.score, which {how}. init --run finds them")


def _add_evaluator(draft: _Draft, trained: Path | None = None) -> bool:
    """Whether it now gives the score. It is first tried on a `trained` model, if there is one."""
    file, tasks = draft.folder / FILE, tasks_of(draft.template, draft.sources)
    if not file.exists():
        write_text(file, evaluator_text())
    task, failures = None, []
    for each in tasks:
        try:
            if trained:
                try_evaluation(draft.template, evaluation(draft.template, file, each), trained)
            task = each
            break
        except TrialError as error:
            failures.append(_end(error))
    draft.offered = evaluation(draft.template, file, task or next(iter(tasks), "FILE.py:MAKER"))
    if task and (draft.edit or not is_altered(task, draft.sources)):
        draft.evaluate, draft.returns = draft.offered, []
        draft.advice.append(f"check that make_env in {file} builds the task that you care about")
        return True
    why = failures[0] if failures and not task else "It must build your task, with its wrappers."
    draft.advice.append(f"to score the saved model, mend make_env in {file}. {why}")
    return False


def _end(error: Exception) -> str:
    return shorten(" ".join(str(error).splitlines()[-2:]), 300)
