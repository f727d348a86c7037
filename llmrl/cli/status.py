"""`llmrl status`: how a study, or each study of a sweep, is doing."""

import json
from dataclasses import asdict
from pathlib import Path

from llmrl.keys.redaction import redact
from llmrl.report.commands import command, resume_command, short
from llmrl.report.console.printing import say, table_lines
from llmrl.report.console.terminal import Terminal
from llmrl.report.status import Status, read_status
from llmrl.report.status_text import status_rows, sweep_table
from llmrl.search.folder import studies_of, sweep_of


def status(folder: Path, as_json: bool) -> None:
    folders = studies_of(folder)
    sweep = sweep_of(folders[0])
    studies = {study: read_status(study, sweep) for study in folders}
    first, *others = studies.values()
    states = {each.state for each in studies.values()}
    state = next(name for name in ("running", "stopped", "finished") if name in states)
    if as_json:
        every = [_data(*each) for each in studies.items()]
        data = {"state": state, "studies": every} if others else every[0]
        print(redact(json.dumps(data, indent=2)))
    elif others:
        heads, *rows = sweep_table(studies)
        say("\n".join([*table_lines(heads, rows, left=range(len(heads))), ""]))
        one = ("one study", command("status", short(folders[0])))
        Terminal().rows([("state", state), one, *_next_step(folder, state)])
    else:
        Terminal().plan(status_rows(first), _next_step(folder, state))


def _data(folder: Path, found: Status) -> dict[str, object]:
    return {"folder": short(folder), **asdict(found)}


def _next_step(folder: Path, state: str) -> list[tuple[str, str]]:
    if state == "stopped":
        return [("resume", resume_command(folder))]
    if state == "finished":
        return [("report", command("report", short(folder)))]
    return []
