"""Write the generated pages of docs/: all three, or those named, as in `reference.py commands`.

config.md comes from the files in conf/ and their comments, commands.md from the argument parser,
and reference.md from the docstrings that SECTIONS lists. tests/test_reference.py fails whenever
one of them is out of date.
"""

import argparse
import ast
import json
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from llmrl.cli.parser import all_parsers
from llmrl.config.composing import compose, hydra_app
from llmrl.config.groups import read_group
from llmrl.config.options import CONFIG_DIR, GROUPS
from llmrl.core.knobs import Knob
from llmrl.core.space import Space
from llmrl.runtime.components import build
from llmrl.trainers.problem import spaces_of

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"

# The parts of reference.md. Under each heading stand the docstrings, written in Markdown, of these
# modules of llmrl/, or of a class or function in one, as in `envs/puzzles.py:Maze`.
SECTIONS = {
    "Environments": {
        "The grid world": "envs/gridworld.py",
        "Text maps": "envs/layout.py:parse_layout",
        "The key and the door": "envs/key_door.py",
        "Toy-text environments": "envs/toy_text.py",
        "Control tasks": "envs/tasks.py",
        "Navigation": "envs/arenas.py:Navigation",
        "Pong": "envs/arenas.py:Pong",
        "Maze": "envs/puzzles.py:Maze",
        "Nim": "envs/puzzles.py:Nim",
        "Gymnasium ids": "envs/registered.py",
        "Your own environment": "envs/custom.py",
        "Metrics from info": "envs/info.py",
        "Engines": "trainers/compiled/__init__.py",
    },
    "Agents": {
        "Q-learning": "agents/tabular.py agents/states.py",
        "Deep agents": "trainers/sb3.py",
        "Fixed policies": "agents/policy.py",
    },
    "Rewards and metrics": {
        "Metrics": "trainers/metrics.py",
        "Weighted signals": "rewards/basic.py:Weighted",
        "Requirement files": "rewards/hprs/spec.py rewards/hprs/expressions.py",
        "The HPRS reward": "rewards/hprs/shaping.py",
    },
    "Training scripts": {
        "A script's command": "trainers/script/command.py execution/trial_folders.py",
        "Search spaces": "core/knobs.py core/conditions.py",
        "What init finds": "cli/init/script.py cli/init/knobs.py cli/init/evaluator.py",
        "A script's results": "trainers/script/results.py trainers/script/records.py",
        "Printed results": "trainers/script/printed.py trainers/script/regex.py",
        "Arrays and several logs": "trainers/script/numpy_file.py trainers/script/merging.py",
        "The learning curve": "trainers/script/curve.py",
        "RL Zoo": "trainers/script/zoo.py",
        "Earlier runs": "config/earlier/__init__.py",
        "Snapshots": "execution/inventory.py",
        "Keys": "keys/__init__.py",
        "Monitor files": "core/monitor.py",
    },
    "Editing code": {
        "Forms of an edit": "proposers/edits/__init__.py sandbox/source.py",
        "Edits in a race": "search/race/edits.py search/race/ablation.py",
        "Confinement": "execution/confinement.py trainers/edited_env.py",
        "Loading a saved model": "sandbox/evaluation/sitecustomize.py",
        "An agent as code": "agents/code.py",
        "Rewriting an agent while it trains": "agents/code.py:SaveableCodeAgent",
        "A reward as code": "rewards/code.py",
        "The sandbox": "sandbox/__init__.py",
    },
    "Models": {
        "The local model": "llm/local/__init__.py",
        "A program as the model": "llm/command.py",
        "Failed requests": "llm/causes.py",
        "The window and the caps": "llm/limits.py llm/room.py",
        "The default cap": "driver/planning/caps.py",
        "Recorded replies": "llm/replay.py:Replay llm/replay.py:Scripted llm/tape.py:read_calls",
    },
    "Proposers": {
        "What a prompt holds": "proposers/prompting.py core/logged.py",
        "Replies": "proposers/replies.py llm/conversation.py llm/parsing.py",
        "The diagnosis": "proposers/diagnosis.py proposers/rules.py:Rules",
        "The hybrid": "proposers/hybrid.py",
        "Samplers": "proposers/sampler.py proposers/batch.py",
    },
    "The model as the agent": {
        "Its history and replies": "presets/llm_agent/agent.py",
        "Its findings": "presets/llm_agent/standings.py",
        "Its caps and resuming": "presets/llm_agent/scheduler.py",
        "Its runs in MLflow": "presets/llm_agent/tracking.py",
        "Trajectory files": "presets/llm_agent/trajectories.py",
    },
    "A task in a sentence": {
        "Phrases": "presets/language/vocabulary.py",
        "Comparisons": "presets/language/labelling.py presets/language/comparisons.py",
        "The reward model": "presets/language/reward_model.py",
        "The language reward": "presets/language/rewards.py presets/language/behaviour.py",
        "The two learners": "presets/language/learners.py presets/language/evolution.py",
        "Skills": "presets/language/hierarchy.py presets/language/linear.py",
        "The skill library": "presets/language/skill_library.py",
        "Curricula": "presets/language/curriculum.py",
        "Curiosity": "presets/language/curiosity.py",
        "A new instruction": "presets/language/trainer.py",
        "The language API": "language.py",
    },
    "Statistics": {
        "The race": "search/race/budget.py search/race/schedule.py",
        "Early stopping": "search/race/stopping.py",
        "A race's final test": "search/race/sealed.py",
        "The default gate": "search/gate.py",
        "Comparing two versions": "search/race/ab.py execution/revisions.py report/ab_text.py",
        "Comparing studies": "report/ranking.py",
        "Comparing trained agents": "report/model_comparison.py cli/model_files.py",
    },
    "Studies": {
        "MLflow": "report/mlflow/__init__.py",
        "Status": "report/status.py",
        "Steering": "driver/steering.py",
        "Caps in cycles": "search/budget.py",
        "Resuming": "config/resume.py",
        "Failed trials": "search/runner.py",
        "Starting from a winner": "config/start.py",
        "Sweeps": "config/sweeps.py",
        "Clusters": "execution/clusters.py",
        "Watching a policy": "cli/watch.py",
    },
    "Presets": {},
    "Extending llmrl": {
        "The config folder": "config/project.py storage/yaml_files.py",
        "Your own agent or reward": "core/learning.py",
        "Your own proposer": "core/evidence.py:Proposer",
        "Contract checks": "contracts.py",
    },
}

INTRODUCTION = """\
# Config reference

This page lists every setting. `python scripts/reference.py` generates it from [conf/](../conf).

Give any of them on the command line, as in `llmrl agent=ppo agent.discount=0.9 budget.cycles=3`, or
in [your config folder](extending.md). `llmrl --cfg job`, with the same overrides, prints the values
in force. Hydra's own settings are described under [studies](studies.md).

- An **option** is chosen from a group, as in `agent=ppo`. It brings its own settings, and may set
  others, as the default `env=gridworld` does. The experiment wins over the agent, and the agent
  over the environment. An option's name links to its file, which has any value too long to show.
- A **tunable** setting is one that a proposer may change, if `tune` names it. Its value is the
  baseline. Its range is kept under `knobs`, so `agent.knobs.discount.low=0.5` changes it.
- A range's **scale** guides samplers. It is linear unless it says `log`, `near_low` or `near_high`.
  The last two put half of all draws in the tenth of the range at that end."""

# The knobs of these options depend on another setting, so the page shows one case.
CASES = {"rewards=hprs": "rewards.spec=warehouse", "agent=policy": "env=cartpole"}
ZOO_RANGES = "agent.zoo.ranges."
GLOBAL = "# @package _global_"

_MOST_DEFAULTS = 5  # in one cell; with more, each option's own row has its value
_LONGEST_VALUE = 70
_FEWEST_SHARED = 3  # settings, for options of different classes to share a table
_FEWEST_REPEATED = 4  # values, for a row to refer to an earlier one
_MOST_NAMES = 8  # in a heading


@dataclass(frozen=True)
class Entry:
    """A key in a file, with the comments beside it and above it. A block holds further keys."""

    beside: str
    above: str
    is_block: bool
    value: Any


@dataclass(frozen=True)
class Option:
    """`entries` has every key that its file states or inherits, with the composed value."""

    group: str
    file: str
    chooses: Mapping[str, str]
    entries: Mapping[str, Entry]
    knobs: Mapping[Knob, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return posixpath.basename(self.file)

    @property
    def type(self) -> str | None:
        entry = self.entries.get(f"{self.group}.type")
        return entry.value if entry else None

    @property
    def own(self) -> dict[str, Entry]:
        """The settings that it brings, less its knobs."""
        left_out = {f"{self.group}.type", *(knob.name for knob in self.knobs)}
        return {
            key: entry
            for key, entry in self.entries.items()
            if self._brings(key) and key not in left_out and not _declares(key)
        }

    @property
    def others(self) -> dict[str, Any]:
        """What it sets elsewhere. An environment comes first, so a usual value changes nothing."""
        usual = {key: entry.value for key, entry in entries_of("config").items()}
        return {
            key: entry.value
            for key, entry in self.entries.items()
            if not (self._brings(key) or entry.is_block)
            and (self.group != "env" or usual.get(key, ...) != entry.value)
        }

    @property
    def keys(self) -> set[str]:
        return {*self.own, *(knob.name for knob in self.knobs)}

    def _brings(self, key: str) -> bool:
        head = key.partition(".")[0]
        if self.group == "experiment":
            return head not in (*entries_of("config"), *GROUPS, "hydra")
        return key.startswith(f"{self.group}.")


def _declares(key: str) -> bool:
    return "knobs" in key.split(".") or key.startswith(ZOO_RANGES)


# Reading the files


@cache
def text_of(file: str) -> str:
    return (CONFIG_DIR / f"{file}.yaml").read_text(encoding="utf-8")


@cache
def data_of(file: str) -> dict[str, Any]:
    return yaml.safe_load(text_of(file))


def header_of(file: str) -> str:
    """The comment that a file begins with."""
    lines = takewhile(lambda line: line.startswith("#"), text_of(file).splitlines())
    return " ".join(line[2:] for line in lines if not line.startswith("# @package"))


@cache
def entries_of(file: str) -> dict[str, Entry]:
    """A file's own keys by their full names. YAML's parser drops comments, but marks places."""
    lines = text_of(file).splitlines()

    def walk(node: yaml.Node, data: Any, prefix: str) -> Iterator[tuple[str, Entry]]:
        for key, value in node.value:
            if key.value == "defaults":
                continue
            row = key.start_mark.line
            end = value.end_mark if value.end_mark.line == row else key.end_mark
            above = list(takewhile(lambda line: line.lstrip()[:1] == "#", reversed(lines[:row])))
            note = " ".join(line.strip()[2:] for line in reversed(above) if len(above) < row)
            is_block = isinstance(value, yaml.MappingNode) and not value.flow_style
            beside = lines[row][end.column :].partition("# ")[2]
            yield prefix + key.value, Entry(beside, note, is_block, data[key.value])
            if is_block:
                yield from walk(value, data[key.value], f"{prefix}{key.value}.")

    stated = re.match(r"# @package (\S+)", lines[0])
    package = stated[1] if stated else posixpath.dirname(file)
    prefix = "" if package in ("", "_global_") else f"{package}."
    return dict(walk(yaml.compose(text_of(file)), data_of(file), prefix))


def choices_of(file: str) -> dict[str, Any]:
    """The entries of its defaults list that choose from a group."""
    listed = [entry for entry in data_of(file).get("defaults", ()) if isinstance(entry, dict)]
    return {group: name for entry in listed for group, name in entry.items()}


def lineage(file: str) -> list[str]:
    """The files that a file builds on, and then itself."""
    bases = [b for b in data_of(file).get("defaults", ()) if isinstance(b, str) and b != "_self_"]
    paths = [posixpath.join(posixpath.dirname(file), base).lstrip("/") for base in bases]
    return [*(each for path in paths for each in lineage(path)), file]


def read_option(loader: Any, group: str, file: str, overrides: Sequence[str]) -> Option:
    stated: dict[str, Entry] = {}
    chooses = {}
    for each in lineage(file):
        for key, entry in entries_of(each).items():
            beside = entry.beside or (stated[key].beside if key in stated else "")
            stated[key] = replace(entry, beside=beside)
        for key, name in choices_of(each).items():
            if key.startswith("override /"):
                chooses[key.removeprefix("override /")] = name
    # Composing takes a fifth of a second, and a file that inherits nothing does not need it.
    config = data_of(file) if text_of(file).startswith(GLOBAL) else {group: data_of(file)}
    if len(lineage(file)) > 1:
        config = composed(loader, overrides)
        stated = {key: replace(entry, value=at(config, key)) for key, entry in stated.items()}
    if case := CASES.get(" ".join(overrides)):
        config = composed(loader, [*overrides, case])
    return Option(group, file, chooses, stated, knobs_of(group, config) if group else {})


def composed(loader: Any, overrides: Sequence[str]) -> Any:
    return OmegaConf.to_container(compose(loader, overrides)[0], resolve=False)


def at(config: Any, key: str) -> Any:
    """The value of a full key. The keys of a sweep hold dots of their own."""
    sweep, found, swept = key.partition("hydra.sweeper.params.")
    parts = [*found.split(".")[:-1], swept] if found else sweep.split(".")
    return reduce(lambda data, part: data[part], parts, config)


def knobs_of(group: str, config: Any) -> dict[Knob, Any]:
    """Each knob with its value. RL Zoo's depend on the entry, so none is shown."""
    data = config.get(group) or {}
    if "params" in data:
        spaces = spaces_of(read_group("env", config["env"]).whole)
        fitted = build(read_group(group, data).whole).fitted_knobs(*spaces, searched=True)
        return {knob: list(value) for knob, value in fitted.items()}
    if not (data.get("knobs") or data.get("spec")):
        return {}
    found = read_group(group, data)
    space = Space(tuple(found.knobs), ("*",))
    baseline = space.candidate(found.values)
    return {knob: baseline.values[name] for name, knob in space.knobs_of(baseline).items()}


def combinations() -> Iterator[tuple[str, list[str]]]:
    """Each file under conf/preset that some choices bring in together, and those choices."""
    for folder, pattern in choices_of("config").items():
        if folder.startswith("optional preset"):
            groups, root = re.findall(r"\$\{(\w+)\}", pattern), folder.split()[1]
            for path in sorted((CONFIG_DIR / root).glob("*/" * (len(groups) - 1) + "*.yaml")):
                file = path.relative_to(CONFIG_DIR).with_suffix("").as_posix()
                names = file.split("/")[-len(groups) :]
                yield file, [f"{g}={name}" for g, name in zip(groups, names, strict=True)]


# Markdown


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A column with nothing in it is left out."""
    rows = list(rows)
    used = [place for place in range(len(heads)) if any(row[place] for row in rows)]
    lines = [[line[place].replace("|", r"\|") for place in used] for line in (heads, *rows)]
    text = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([text[0], "|---" * len(used) + "|", *text[1:]]) if rows else ""


def prose(comment: str) -> str:
    """A comment as Markdown, with the pages that it names as links."""
    escaped = re.sub(r"`[^`]*`|([*<\[])", lambda m: f"\\{m[1]}" if m[1] else m[0], comment)
    return with_links(escaped)


def with_links(text: str) -> str:
    return re.sub(r"docs/([\w-]+\.md)(#[\w-]+)?", r"[\1](\1\2)", text)


def link_to(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def written(value: Any) -> str:
    """A value as an override spells it."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{written(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, float):
        return f"{value:.10f}".rstrip("0").rstrip(".")
    return value if isinstance(value, str) and value else json.dumps(value)


def default(value: Any) -> str:
    text = written(value)
    if other := re.fullmatch(r"\$\{(?:oc\.select:)?([\w.]+)(?:,.*)?\}", text):
        return f"as `{other[1]}`"
    if text == "???":
        return "required"
    return f"`{text}`" if len(text) <= _LONGEST_VALUE else "see its file"


def assignments(values: Mapping[str, Any]) -> str:
    texts = {key: written(value) for key, value in values.items()}
    return ", ".join(
        f"`{key}={text}`" if len(text) <= _LONGEST_VALUE else f"`{key}`"
        for key, text in texts.items()
    )


def defaults(values: Mapping[str, str], having: int, everyone: int) -> str:
    """Several options' defaults. If all have the setting, the majority's needs no names."""
    parts = []
    for text, times in Counter(values.values()).most_common():
        names = ", ".join(name for name, value in values.items() if value == text)
        parts.append(text if having == everyone < 2 * times else f"{text} ({names})")
    return "; ".join(parts)


def what_it_sets(sets: Mapping[str, Any], earlier: Mapping[str, Mapping[str, Any]]) -> str:
    """What mostly repeats an earlier row names that row, and lists the difference."""
    for name, theirs in earlier.items():
        rest = {key: value for key, value in sets.items() if theirs.get(key, ...) != value}
        if theirs.keys() <= sets.keys() and len(sets) - len(rest) >= _FEWEST_REPEATED:
            return f"as `{name}`" + (f", with {assignments(rest)}" if rest else "")
    return assignments(sets)


def setting_rows(key: str, entry: Entry, cell: str) -> Iterator[list[str]]:
    if entry.above and entry.beside:
        yield ["", "", f"*{prose(entry.above)}*"]
    meaning = prose(entry.beside or entry.above)
    if not entry.is_block:
        yield [f"`{key}`", cell, meaning]
    elif meaning:
        yield [f"**`{key}`**", "", f"**{meaning}**"]


def knob_row(knob: Knob, cell: str) -> list[str]:
    scale = "" if knob.scale == "linear" else f", {knob.scale}"
    ends = f"{written(knob.low)} to {written(knob.high)}{scale}"
    extent = {"choice": knob.range, "code": "", "text": ""}.get(knob.kind, ends)
    meaning = knob.meaning
    if knob.kind == "code":
        meaning = meaning.partition("\n")[0].removesuffix(" It must define:")
    return [f"`{knob.name}`", cell, knob.kind, extent, prose(meaning)]


# config.md


def families(options: Sequence[Option]) -> list[list[Option]]:
    """Options share tables if they have one class, or if one has all the settings of another."""

    def alike(a: Option, b: Option) -> bool:
        nested = min(len(a.keys), len(b.keys)) == len(a.keys & b.keys) >= _FEWEST_SHARED
        return nested or (a.type is not None and a.type == b.type)

    found: list[list[Option]] = []
    for option in sorted(options, key=lambda option: len(lineage(option.file))):
        if home := next((f for f in found if any(alike(option, other) for other in f)), None):
            home.append(option)
        elif option.keys:
            found.append([option])
    return found


def family_blocks(family: Sequence[Option], moved: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Its settings and its knobs. Defaults too many for a cell go to `moved`, by option."""
    rows: list[list[str]] = []
    for key in dict.fromkeys(key for option in family for key in option.own):
        entries = {option.name: option.own[key] for option in family if key in option.own}
        # Where a file says nothing, the meaning is that of one which leaves the value open.
        told = sorted((e for e in entries.values() if e.beside), key=lambda e: e.value is not None)
        by_meaning: dict[str, dict[str, Entry]] = {}
        for name, entry in entries.items():
            beside = entry.beside or (told[0].beside if told else "")
            by_meaning.setdefault(beside, {})[name] = replace(entry, beside=beside)
        for same in by_meaning.values():
            values = {name: default(entry.value) for name, entry in same.items()}
            cell = defaults(values, len(entries), len(family))
            if len(set(values.values())) > _MOST_DEFAULTS:
                cell = "see above"
                for name, entry in entries.items():
                    moved[name][key] = entry.value
            rows += setting_rows(key, next(iter(same.values())), cell)

    knobs: dict[Knob, dict[str, str]] = {}
    for option in family:
        for knob, value in option.knobs.items():
            cell = default(value)
            knobs.setdefault(knob, {})[option.name] = "shipped" if knob.kind == "code" else cell
    order = [knob.name for knob in knobs]
    knobs = dict(sorted(knobs.items(), key=lambda item: order.index(item[0].name)))
    first = family[0]
    names = [f"`{option.name}`" for option in family]
    many = f"Those that set `{next(iter(first.own), '')}`"
    yield f"### {many if len(names) > _MOST_NAMES else ', '.join(names)}"
    yield table(["Setting", "Default", "Meaning"], rows)
    if case := CASES.get(f"{first.group}={first.name}"):
        yield f"With `{case}`:"
    for knob in knobs:
        if (entry := first.entries.get(knob.name)) and entry.above:
            yield prose(entry.above)
    yield table(
        ["Tunable", "Default", "Kind", "Range", "Meaning"],
        (knob_row(knob, defaults(own, len(own), len(family))) for knob, own in knobs.items()),
    )


def group_blocks(options: Sequence[Option]) -> Iterator[str]:
    moved: dict[str, dict[str, Any]] = {option.name: {} for option in options}
    grouped = families(options)
    blocks = [block for family in grouped for block in family_blocks(family, moved)]
    rows, published, earlier = [], [], {}
    listed = [options[0], *chain(*grouped), *options]
    for option in {option.name: option for option in listed}.values():
        sets = {**option.chooses, **moved[option.name], **option.others}
        task = sets.pop("task", "")
        about = " ".join(filter(None, [task and f"“{task}”", header_of(option.file)]))
        if "published.description" in sets:
            hints = [sets.get(f"published.{key}") for key in ("optimum", "step_size", "warmup")]
            published.append(
                [f"`{option.name}`", *("" if h is None else written(h) for h in hints)]
            )
            sets = {key: value for key, value in sets.items() if not key.startswith("published.")}
        sets = {key.removeprefix("hydra.sweeper.params."): value for key, value in sets.items()}
        link = f"[`{option.name}`](../conf/{option.file}.yaml)"
        rows.append([link, prose(about), what_it_sets(sets, earlier)])
        earlier[option.name] = sets
    yield table(
        ["Option", "Its `task`, or what it is" if published else "What it is", "Sets"], rows
    )
    yield from blocks
    if published:
        yield "### Hints for policy search"
        yield "These set `published.description` too."
        heads = ["Option", "`published.optimum`", "`published.step_size`", "`published.warmup`"]
        yield table(heads, published)


def top_level_blocks() -> Iterator[str]:
    entries = entries_of("config")
    plain = {key: e for key, e in entries.items() if "." not in key and not e.is_block}
    for part in (plain, {key: e for key, e in entries.items() if key not in plain}):
        rows = (row for key, e in part.items() for row in setting_rows(key, e, default(e.value)))
        yield table(["Setting", "Default", "Meaning"], rows)


def config_blocks(loader: Any) -> Iterator[str]:
    chosen = choices_of("config")
    yield INTRODUCTION
    links = [f"[{part}](#{part.lower()})" for part in ("Settings", *GROUPS, "Combinations")]
    yield " · ".join(links)
    yield "## Settings"
    yield from top_level_blocks()
    for group in GROUPS:
        names = sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))
        names.sort(key=lambda name: name != chosen[group])
        yield f"## {group}"
        yield f"The default is `{group}={chosen[group]}`."
        yield from group_blocks(
            [read_option(loader, group, f"{group}/{name}", [f"{group}={name}"]) for name in names]
        )

    yield "## Combinations"
    yield "Some options set more when they are chosen together. This wins over all of the above."
    rows, samplers = [], []
    for file, choices in combinations():
        if "proposer.type" in entries_of(file):
            samplers.append(read_option(loader, "proposer", file, choices))
        else:
            entries = read_option(loader, "", file, choices).entries
            sets = {key: entry.value for key, entry in entries.items() if not entry.is_block}
            rows.append([f"[`{' '.join(choices)}`](../conf/{file}.yaml)", assignments(sets)])
    yield table(["With", "Sets"], rows)
    yield "In `experiment=policy_search`, these proposers have other settings altogether."
    yield from group_blocks(samplers)


def config_page() -> Iterator[str]:
    with hydra_app() as hydra:
        yield from config_blocks(hydra.config_loader)


# commands.md


def commands_page() -> Iterator[str]:
    """Not `format_help`, whose layout depends on the terminal and on Python's version."""
    parsers = all_parsers().values()
    yield "# Commands"
    yield "This page is generated from each command's `--help` by `python scripts/reference.py`."
    yield " · ".join(link_to(parser.prog) for parser in parsers)
    for parser in parsers:
        usage = [line.strip() for line in (parser.usage or "").splitlines()]
        yield f"## {parser.prog}"
        yield help_text(parser.description or "")
        yield "\n".join(["```", *usage, "```"])
        shown = [a for a in parser._actions if a.help != argparse.SUPPRESS and a.dest != "help"]
        yield table(["Argument", "Meaning"], map(argument_row, shown))
        yield help_text(parser.epilog or "")


def help_text(text: str) -> str:
    """A paragraph with indented lines is laid out in columns, and stays as it is."""
    return "\n\n".join(
        f"```\n{part}\n```" if "\n " in part else prose(part) for part in text.split("\n\n")
    )


def argument_row(action: argparse.Action) -> list[str]:
    value = "" if action.nargs == 0 else action.metavar or action.dest
    spelled = f"{', '.join(action.option_strings)} {value}".strip()
    return [f"`{spelled}`", prose((action.help or "").replace("%%", "%"))]


# reference.md


def reference_page() -> Iterator[str]:
    parts = {title: headings for title, headings in SECTIONS.items() if headings}
    yield "# Reference"
    yield (
        "These are the details to look up: rules, limits and formats. `python scripts/reference.py`"
        "\ntakes them from the code's docstrings. See also the [settings](config.md) and the"
        "\n[commands](commands.md)."
    )
    yield "\n".join(
        f"- **{title}:** {', '.join(map(link_to, headings))}" for title, headings in parts.items()
    )
    for title, headings in parts.items():
        yield f"## {title}"
        for heading, sources in headings.items():
            yield f"### {heading}"
            yield from map(docstring, sources.split())
            files = dict.fromkeys(source.partition(":")[0] for source in sources.split())
            yield "Source: " + ", ".join(f"[{file}](../llmrl/{file})" for file in files)


def docstring(source: str) -> str:
    """Read without importing, so that no extra is needed. The pages that it names become links."""
    file, _, names = source.partition(":")
    node: Any = ast.parse((ROOT / "llmrl" / file).read_text(encoding="utf-8"))
    for name in filter(None, names.split(".")):
        node = next((each for each in node.body if getattr(each, "name", None) == name), None)
        if node is None:
            raise LookupError(f"SECTIONS names {source}, but that file has no {name}.")
    if not (text := ast.get_docstring(node)):
        raise LookupError(f"SECTIONS names {source}, which has no docstring.")
    return with_links(text)


PAGES = {"config": config_page, "commands": commands_page, "reference": reference_page}


def page(name: str) -> str:
    return "\n\n".join(filter(None, PAGES[name]())) + "\n"


if __name__ == "__main__":
    for chosen in sys.argv[1:] or PAGES:
        (DOCS / f"{chosen}.md").write_text(page(chosen), encoding="utf-8")
