"""What each command does. Each imports only what it needs, so that bad input is refused quickly."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmrl.config.overrides import prepare
from llmrl.core.errors import BadInput, Halt, NoKey
from llmrl.core.overrides import split, unquote
from llmrl.report.mlflow.uri import AUTO, DEFAULT_STORE, absolute_uri, from_variable

if TYPE_CHECKING:
    from llmrl.core.record import Record
    from llmrl.core.spec import Spec


def run(overrides: list[str], config_dir: str | None, multirun: bool) -> None:
    from llmrl.config.api import run_study

    if not multirun and "hydra.mode=MULTIRUN" not in overrides:
        run_study(overrides, config_dir)
        return

    from hydra.types import RunMode

    from llmrl.config.composing import compose, hydra_app

    with hydra_app() as hydra:
        prepared = prepare(overrides, config_dir)
        if not any(split(override)[0] == "hydra.sweep.dir" for override in prepared):
            # Hydra would ignore the one folder that the user named.
            prepared = [re.sub(r"^hydra\.run\.dir=", "hydra.sweep.dir=", o) for o in prepared]
        config, overrides = compose(hydra.config_loader, prepared, RunMode.MULTIRUN)
        if not config.hydra.sweeper._target_.startswith("hydra_plugins.llmrl_sweeper"):
            raise BadInput("Studies need llmrl's own sweeper.\nLeave out hydra/sweeper.")

        from llmrl.config.launching import check_launcher

        check_launcher(config)
        hydra.multirun("config", lambda _: None, overrides, with_log_configuration=False)


def check(overrides: list[str], config_dir: str | None) -> None:
    specs = _specs(overrides, config_dir)

    from llmrl.driver.budget_check import arms_of, check_default_cap, check_one_run
    from llmrl.driver.building import check_models
    from llmrl.driver.contracts import contract_rows
    from llmrl.driver.plan import estimate_rows, plan_rows
    from llmrl.presets.llm_agent.plan import play_rows
    from llmrl.prompts import replaced_by
    from llmrl.report.console.terminal import Terminal

    no_key = None
    try:
        check_models(specs)
    except NoKey as error:  # reported after the plan, as the price is wanted before a key is
        no_key = error
    with Terminal() as terminal:
        if specs[0].play:
            with replaced_by(specs[0].prompts):
                in_flight = specs[0].play.in_flight
                terminal.rows(play_rows(specs, specs[0].budget, in_flight, asks_model=not no_key))
                check_one_run(specs)
        for spec, *others in [] if specs[0].play else arms_of(specs):
            terminal.progress("trying the baseline")
            with replaced_by(spec.prompts):
                rows = [*plan_rows(spec, spec.budget, asks_model=not no_key), *contract_rows(spec)]
                try:
                    rows += estimate_rows(spec)
                except Halt as error:  # a warning may well be the cause
                    warnings = [f"Also: {text}" for head, text in rows if head == "warning"]
                    raise Halt("\n".join([str(error), *warnings])) from None
            terminal.progress("")
            if others:
                rows.append(("studies", f"{len(others) + 1} like this one, each costing as much"))
            terminal.plan(spec, rows)
    if no_key:
        raise no_key
    try:
        check_default_cap(specs)
    except BadInput as error:  # pricing such a plan is what check is for
        print(f"Nothing was spent. A run would be refused until you set a cap.\n{error}")
        return
    print("The settings are valid. Nothing was spent.")


def ping(overrides: list[str], config_dir: str | None) -> None:
    specs = _specs(overrides, config_dir)

    from llmrl.cli import ping
    from llmrl.prompts import replaced_by

    with replaced_by(specs[0].prompts):
        ping.ping(specs)


def analyze(words: list[str], out: str | None, dims: str | None) -> None:
    if len(words) != 1:
        raise BadInput("analyze takes one file.\nWrite llmrl analyze trajectories.jsonl.")
    pair = re.fullmatch(r"(\d{1,3}), ?(\d{1,3})", dims or "0,1")
    if not pair:
        raise BadInput("--dims names two of a state's numbers, from 0.\nWrite --dims 0,2.")

    from llmrl.presets.llm_agent.report import analysis
    from llmrl.presets.llm_agent.report.files import RESULTS, TRAJECTORIES

    path = Path(words[0]).expanduser()
    if path.name == RESULTS:
        raise BadInput(f"analyze reads a line for each run.\nGive {path.with_name(TRAJECTORIES)}.")
    path = path / TRAJECTORIES if path.is_dir() else path
    folder = Path(out).expanduser() if out else path.parent
    analysis.analyze(path, folder, (int(pair[1]), int(pair[2])))


def resume(words: list[str]) -> None:
    folders, overrides = _folders_and_overrides(words, "resume")
    if len(folders) > 1:
        raise BadInput("resume takes one folder.\nGive a sweep's folder to resume all its studies.")

    from llmrl.cli import resume as resuming

    resuming.resume(folders[0], overrides)


def compare(
    words: list[str], out: str | None, models: bool = False, episodes: int | None = None
) -> None:
    folders, overrides = _folders_and_overrides(words, "compare")
    if overrides:
        raise BadInput(f"{split(overrides[0])[0]}: compare takes folders only.\nLeave it out.")

    from llmrl.config.script_settings import refuse_script

    studies = _studies(folders)
    target = Path(out).expanduser() if out else folders[0] if len(folders) == 1 else Path()
    if plays := [folder for folder, record in studies if record.spec.play]:
        if models or len(plays) < len(studies):
            raise BadInput(
                f"In {plays[0]} a model is the agent. It can be compared only with its like, and "
                "has no saved agent.\nGive such folders alone, without --models."
            )

        from llmrl.presets.llm_agent.running import compare_plays

        compare_plays(studies, target)
    elif models:
        for _, record in studies:
            refuse_script(record.spec)
        from llmrl.cli.compare_models import compare_models

        compare_models(studies, target, episodes)
    else:
        from llmrl.report import comparison

        comparison.compare(studies, target)


def report(words: list[str], out: str | None) -> None:
    folders, overrides = _folders_and_overrides(words, "report")
    if overrides:
        raise BadInput(f"{split(overrides[0])[0]}: report takes folders only.\nLeave it out.")
    studies = _studies(folders)

    from llmrl.cli.report import write_report

    home = folders[0] if len(folders) == 1 else Path()
    write_report(studies, Path(out).expanduser() if out else home)


def init(words: list[str], out: str | None) -> None:
    from llmrl.cli import init as starting

    starting.init(words, out)


def watch(words: list[str], flags: dict[str, Any]) -> None:
    folders, overrides = _folders_and_overrides(words, "watch")
    if overrides or len(folders) > 1:
        raise BadInput(
            "watch takes one study's folder.\nWrite its options as flags, such as --iteration 3."
        )

    from llmrl.cli import watch as watching

    if "gif" in flags:
        flags = flags | {"gif": Path(flags["gif"]).expanduser()}
    watching.watch(folders[0], watching.Viewing(**flags))


def summarize(words: list[str], last: int | None) -> None:
    if len(words) != 1:
        raise BadInput("summarize takes one file.\nWrite llmrl summarize monitor.csv.")
    if last is not None and last < 1:
        raise BadInput(f"--last {last} leaves no episodes.\nUse 1 or more.")

    from llmrl.report.monitor import FLAGS, read_monitor, summary

    monitor = read_monitor(Path(words[0]))
    if monitor.rewards and (absent := [name for name in FLAGS if name not in monitor.flags]):
        print(f"The file has no column for {', '.join(absent)}: taken as never.", file=sys.stderr)
    print(json.dumps({**summary(monitor, last), "monitor_csv": words[0]}, indent=2))


def sync(words: list[str]) -> None:
    folders, overrides = _folders_and_overrides(words, "sync")

    from llmrl.driver.changes import unmasked
    from llmrl.presets.llm_agent.running import sync_plays
    from llmrl.report.commands import short, ui_command
    from llmrl.report.mlflow import tracking
    from llmrl.search.folder import sweep_of

    given, done = _tracking_uri(overrides, "sync"), set()
    for folder, record in _studies(folders):
        uri = given or _store_of(record.spec)
        store = unmasked(uri) if uri else None
        if not (uri and store):
            why = "its password is not stored" if uri else "it ran with MLflow off"
            fix = f"Add tracking.uri=sqlite:///{DEFAULT_STORE}, or set MLFLOW_TRACKING_URI."
            raise BadInput(f"{folder} needs a store: {why}.\n{fix}")
        home = (record.spec.play and sweep_of(folder)) or folder
        if home in done:
            continue
        if record.spec.play:
            sync_plays(home, store)
        else:
            tracking.sync(record, folder, store)
        done.add(home)
        print(f"{short(home)} is up to date. See it with: {ui_command(uri)}")


def _store_of(spec: "Spec") -> str | None:
    """MLFLOW_TRACKING_URI, if it is set and the study named no store of its own."""
    uri, keys = spec.tracking.uri, {split(override)[0] for override in spec.overrides}
    by_project = "hydra.searchpath" in keys and not str(uri).endswith(DEFAULT_STORE)
    named = uri and ("tracking.uri" in keys or by_project)
    return absolute_uri(AUTO) if from_variable() and not named else uri


def ui(overrides: list[str], config_dir: str | None, port: int) -> int:
    from llmrl.driver.changes import unmasked
    from llmrl.report.mlflow.ui import open_ui

    if config_dir and not overrides:
        from llmrl.config.composing import compose, hydra_app, readable_errors

        with hydra_app() as hydra, readable_errors():
            config, _ = compose(hydra.config_loader, prepare([], config_dir))
            uri = absolute_uri(config.tracking.uri)
    else:
        uri = _tracking_uri(overrides or [f"tracking.uri={AUTO}"], "ui")
    if not uri or not 0 < port < 2**16:
        raise BadInput("ui needs a store and a port from 1 to 65535.\nSee llmrl --help.")
    return open_ui(unmasked(uri) or uri, port)


def ask_hydra(arguments: list[str]) -> int:
    """Let Hydra answer its own flags, none of which runs a study."""
    import hydra

    from llmrl.config.options import CONFIG_DIR
    from llmrl.config.project import register_source

    register_source()
    if "-sc" in arguments or "--shell-completion" in arguments:
        if line := os.environ.get("COMP_LINE"):  # Hydra knows no commands
            os.environ["COMP_LINE"] = re.sub(r"(?<=llmrl) (check|ping)(?= )", "", line, count=1)
            if re.search(r"llmrl +[a-z]+ ", os.environ["COMP_LINE"]):
                return 0  # the others take files, which the shell completes
    else:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("-cd", "--config-dir")
        parser.add_argument("-m", "--multirun", action="store_true")  # Hydra would refuse the pair
        options, rest = parser.parse_known_args(arguments)
        # Hydra takes overrides only side by side, so the folder's goes next to the others.
        place = next((n for n, word in enumerate(rest) if "=" in word and word[0] != "-"), 0)
        arguments = [*rest[:place], *prepare([], options.config_dir), *rest[place:]]
        arguments = prepare(arguments)
    sys.argv[1:] = arguments
    hydra.main(str(CONFIG_DIR), "config", version_base="1.3")(lambda _: None)()
    return 0


def _specs(overrides: list[str], config_dir: str | None) -> "list[Spec]":
    """The checked studies that these overrides would make with -m."""
    from hydra.types import RunMode

    from llmrl.config.composing import compose, given, hydra_app

    with hydra_app() as hydra:
        loader = hydra.config_loader
        config, _ = compose(loader, prepare(overrides, config_dir), RunMode.MULTIRUN)

        from llmrl.config.sweeper import expand

        params = config.hydra.sweeper.get("params")
        studies = expand(loader, config, given(config, "task"), params)
        return [study.spec for study in studies]


def _folders_and_overrides(words: Sequence[str], name: str) -> tuple[list[Path], list[str]]:
    """A word is a folder if it exists or has no `=`: Hydra's folder names may hold one."""
    folders = [word for word in words if "=" not in word or Path(word[:4096]).is_dir()]
    if not folders:
        raise BadInput(f"{name} needs a folder.\nWrite llmrl {name} DIR.")
    return [Path(word).expanduser() for word in folders], [w for w in words if w not in folders]


def _studies(folders: Sequence[Path]) -> "list[tuple[Path, Record]]":
    """The studies in or below the folders, each once."""
    from llmrl.search.folder import read_study, studies_in

    found: dict[Path, None] = {}
    for folder in folders:
        below = sorted(studies_in(folder), key=_natural)
        if not below:
            raise BadInput(f"There is no study in {folder}.\nGive a study's or a sweep's folder.")
        found |= dict.fromkeys(below)
    return [(study, read_study(study)) for study in found]


def _natural(folder: Path) -> list[str]:
    """An order in which a sweep's study 2 comes before its study 10."""
    return [part.zfill(9) if part.isdigit() else part for part in folder.parts]


def _tracking_uri(overrides: Sequence[str], name: str) -> str | None:
    uri = None
    for key, value in map(split, prepare(overrides)):
        if key != "tracking.uri":
            raise BadInput(f"{key}: {name} takes no setting but tracking.uri.\nLeave it out.")
        uri = absolute_uri(None if value == "null" else unquote(value))
    return uri
