"""The config for a user's training script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from llmrl.cli.init.config_text import BUDGET, holding, inline, spec_of
from llmrl.cli.init.knobs import open_knobs
from llmrl.cli.init.probe import may_run, read_options, run_once
from llmrl.cli.init.returns import Found, guess
from llmrl.cli.init.sources import has_help, source_of
from llmrl.cli.init.template import Template, separate_trials, template_of
from llmrl.cli.init.zoo import is_zoo, zoo_config
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.text import count, shorten

_CONFIG = """\
defaults:
  - override /agent: script

task: Earn the highest return.  # tell the model what the script trains
{budget}{limits}
agent:
  # It runs in a private copy of this folder, with no shell. {{dir}} is the trial's own.
  command: {command}{variables}{unseeded}
  results: {results}  # stdout, stderr, monitor, tensorboard, or a file's name
  score: {score}  # the name of the number to raise; -loss lowers `loss`{others}
  knobs:  # each is {{NAME}} in the command. The model reads the meanings
{knobs}
"""
_UNSEEDED = "\n  seeded: false  # it must draw a new seed each time. Better, pass it {seed}"
_NO_KNOB = "# lr: {value: 0.001, low: 0.0001, high: 0.01, scale: log, meaning: Higher is faster.}"
_PRINTED = Found("stdout", "score")
_SLOWEST = 5  # times the baseline's seconds, which leaves room for costly knobs and busy cores


@dataclass
class _Draft:
    """`returns` has the score first, and then others that could be."""

    template: Template
    evaluate: str | None
    edit: Sequence[str]
    returns: list[Found] = field(default_factory=list)
    seconds: int | None = None
    advice: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        template, (best, *others) = self.template, self.returns or [_PRINTED]
        knobs = [f"{name}: {inline(knob)}" for name, knob in template.knobs.items()] or [_NO_KNOB]
        knobs += [f"# Left closed, {each}." for each in self.closed]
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
                knobs="\n".join(f"    {line}" for line in knobs),
            )
        )

    @property
    def closed(self) -> list[str]:
        return [f"{', '.join(flags)}: {reason}" for reason, flags in self.template.fixed.items()]

    def with_scoring(self, text: str) -> str:
        """`text` ends in the agent's settings."""
        if self.evaluate:
            text += f"  evaluate: {inline(self.evaluate)}  # it gives the results\n"
        if self.edit:
            text += f"  edit: {inline(self.edit)}  # the files that the model may change\n"
        return text


def script_config(
    typed: str, keys: TypedKeys, run: bool | None, edit: Sequence[str], evaluate: str | None
) -> tuple[str, list[str]]:
    """The config's settings, and what to tell the user."""
    template = template_of(typed, keys)
    draft = _Draft(template, evaluate and keys.taken_out_of_command(evaluate), edit)
    source = source_of(template.words)
    with holding(keys):
        if is_zoo(template, source):
            text = draft.with_scoring(zoo_config(template) + "  results: stdout\n" * bool(evaluate))
        else:
            _find_knobs(draft, source)
            (_find_results if may_run(run) else _guess_results)(draft, source)
            text = draft.text
        names = [knob.name.removeprefix("agent.") for knob in spec_of(text).knobs]
    print(f"Found {count(len(names), 'knob')}: {', '.join(names)}".removesuffix(": "))
    return text, draft.advice


def _find_knobs(draft: _Draft, source: str | None) -> None:
    template = draft.template
    if has_help(source):
        try:
            template.options = read_options(template, is_hydra="hydra.main" in (source or ""))
        except (BadInput, TrialError) as error:
            end = shorten(" ".join(str(error).splitlines()[-2:]), 300)
            draft.advice.append(f"see why --help failed, as only what you typed is known: {end}")
    separate_trials(template)
    open_knobs(template)
    draft.advice += [f"leave closed {each}" for each in draft.closed]
    if not template.knobs:
        draft.advice.append("add knobs: no hyperparameter was found among its arguments")
    if not template.seeded:
        draft.advice.append("pass it {seed} if it takes one: no option for a seed was found")


def _find_results(draft: _Draft, _source: str | None) -> None:
    spec = spec_of(draft.text)
    options = [each.name for each in draft.template.arguments() if each.name != "score"]
    probe = run_once(spec, options)
    draft.returns = [*probe.returns]
    if (seconds := math.ceil(_SLOWEST * (probe.seconds or 0))) > spec.setup.limits.seconds:
        draft.seconds = seconds
    if not probe.seconds:
        draft.advice.append(f"set limits.seconds if it takes over {spec.setup.limits.seconds:g}")
    if probe.returns:
        print(f"The score is {probe.returns[draft.returns[0]]}.")
    else:
        logged = shorten(", ".join(probe.names), 600) or "no numbers that llmrl can read"
        draft.advice.append(f"set agent.results and agent.score: no return was found in {logged}")


def _guess_results(draft: _Draft, source: str | None) -> None:
    guessed = None if draft.evaluate else guess(source or "")
    draft.returns = [guessed] if guessed else []
    how = "are a guess from its code" if guessed else "were not looked for"
    draft.advice.append(f"check agent.results and agent.score, which {how}. init --run finds them")
