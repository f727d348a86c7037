"""Checking what the user asks of a study, and leaving it in the study's inbox.

A request is checked, then saved in `requests.jsonl`, and the study copies it into its journal. It
is never lost or applied twice, even across a kill. `llm=replay` makes the original study's
requests again at the same points. Given a sweep's folder, each of its studies gets the request.

- **A note** follows `notes` in every prompt from the next one on. A race that is still exploring
  asks the model again for it, even past `gate.model_cycles`, but never past a cap.
- **A queued variant** must keep to the study's ranges and to `tune`. In a race it is the next
  to train, and may be stopped early like any other. In cycles, up to `variants` of them get a
  cycle of their own, where the changes go onto the current best of that time. One that the budget
  cannot pay for waits until you raise it.
- **Finishing** ends the search as a cap does. The final test keeps its planned size, and no score
  of its seeds is shown before it begins, so the moment that you choose cannot raise its error rate.

Nothing is accepted once the search has ended. `llmrl ab` and the model as the agent take no
request, since all their runs are their test.
"""

from collections.abc import Mapping
from pathlib import Path

from llmrl.core.candidates import Candidate, describe_changes
from llmrl.core.errors import BadInput, BadValue, suggest
from llmrl.core.evidence import searches
from llmrl.core.record import Record
from llmrl.core.requests import UserRequest
from llmrl.core.spec import Spec
from llmrl.core.text import count, printable, shorten
from llmrl.driver.building import space_of
from llmrl.driver.user_code import code_of
from llmrl.execution.snapshot import Snapshot
from llmrl.keys.redaction import redact
from llmrl.llm.keys import remember_keys_in
from llmrl.report.commands import command, resume_command, short
from llmrl.runtime.components import component_class, has_field
from llmrl.search.current_best import current_best
from llmrl.search.folder import read_spec, read_study
from llmrl.search.inbox import Inbox
from llmrl.search.journal import Journal
from llmrl.search.race.budget import RaceBudget
from llmrl.storage.files import read_text

MAX_NOTE = 2000  # characters


def send_note(folder: Path, text: str) -> str:
    """Each of the three returns what to tell the user, or raises `BadInput`."""
    spec = _searching(folder).spec
    if spec.llm is None or not has_field(spec.proposer, "llm"):
        raise BadInput(
            f"proposer={spec.choices.get('proposer')} asks no model, so nothing would read a note."
            f"\nTo try an idea of your own: {command('queue', short(folder), 'KEY=VALUE')}"
        )
    _remember_keys(folder, spec)
    text = printable(" ".join(redact(text).split()))
    if not 0 < len(text) <= MAX_NOTE:
        raise BadInput(
            f"A note takes 1 to {MAX_NOTE:,} characters, and this one has {len(text):,}.\n"
            "Say what the model should know in a sentence or a few."
        )
    _send(folder, UserRequest("note", text))
    return f"Noted for the model's next prompt, and every later one: {text}{_too_late(folder, 1)}"


def send_variant(folder: Path, changes: Mapping[str, object], from_baseline: bool) -> str:
    """The value of a setting that is code is the path of a file that holds it."""
    record = _searching(folder)
    spec = record.spec
    _remember_keys(folder, spec)
    best = current_best(record)
    parent = best.candidate if best and not from_baseline else spec.baseline
    known = space_of(spec).tunable(parent)
    code = {name for name, knob in known.items() if knob.kind == "code"}
    if code.isdisjoint(changes):  # new code may declare more
        for name in sorted(changes.keys() - known.keys()):
            raise BadInput(f"{shorten(name, 60)} is not tuned here. {suggest(name, known)}")
    changes = {n: _source(n, v, parent) if n in code else v for n, v in changes.items()}
    for name, value in changes.items():
        if redact(str(value)) != str(value):
            raise BadInput(f"{name} holds a key, and would be saved with the study.\nTake it out.")
    try:
        with code_of(folder, spec):
            patch = space_of(spec).users_patch(parent, changes)
    except BadValue as error:  # whose own advice is to change the study's ranges
        fix = "Nothing was queued. A study keeps the settings and ranges that it began with."
        raise BadInput(f"{error.problem}\n{fix}") from None
    _refuse_repeat(folder, record, patch.candidate)
    again = {} if from_baseline else patch.changes
    _send(folder, UserRequest("variant", variant=patch.candidate, changes=again))
    number = record.variant_number(parent)
    origin = f"the best so far, #{number}," if number else "the baseline"
    when = "It is the next variant to train" if spec.is_race else "It gets a cycle of its own"
    words = f"Queued {origin} with {describe_changes(parent, patch.candidate)}."
    return words + (_too_late(folder, 0) or f"\n{when}, and is judged like any other.")


def send_finish(folder: Path) -> str:
    record = _searching(folder)
    waiting = len(_queued(folder, record))
    _send(folder, UserRequest("finish"))
    under_way = (
        "The search ends with the trainings that are under way"
        if record.spec.is_race
        else "The search ends now, without the cycle that is under way"
    )
    dropped = f"\nThat leaves {count(waiting, 'queued variant')} untried." * bool(waiting)
    return f"{under_way}. Then the final test runs, on as many seeds as planned.{dropped}"


def _source(name: str, path: object, parent: Candidate) -> str:
    """With the line endings of the code that it replaces, so that its diff is only the edit."""
    text = read_text(Path(str(path)), name)
    return text.replace("\n", "\r\n") if "\r\n" in str(parent.values[name]) else text


def _send(folder: Path, request: UserRequest) -> None:
    inbox = Inbox(folder)
    with inbox.locked():
        _searching(folder)  # it may have ended since the first look
        inbox.send(request)


def _searching(folder: Path) -> Record:
    """The record of a study that can still be steered."""
    record = read_study(folder)
    spec, cap = record.spec, "budget.trainings" if record.spec.is_race else "budget.cycles"
    if spec.sides or not spec.is_search:
        raise BadInput(
            "This study has no search to steer: all its runs are its test, whose size must not "
            "depend on its results.\nTo end it early, interrupt it. It can be resumed."
        )
    if not searches(component_class(spec.proposer)):
        raise BadInput("This study only trains its baseline, so it has no search to steer.")
    if record.stopped and record.stopped.final:
        state = "has finished" if record.finished else "is past its search"
        raise BadInput(
            f"This study {state}.\nTo search on, start a new one with start={short(folder)}."
        )
    if record.finished:
        raise BadInput(
            "This study has finished.\n"
            f"To search on, first raise its budget: {resume_command(folder)} {cap}=MORE"
        )
    if record.stopped or record.pending_test:
        raise BadInput(
            "The search is over, and the final test has begun. Nothing can change that test.\n"
            f"Once it has ended, you can search on: {resume_command(folder)} {cap}=MORE"
        )
    if record.finishing or any(each.kind == "finish" for each in Inbox(folder).unread(record)):
        raise BadInput(
            "This study has been asked to finish already.\n"
            f"To see how far it is: {command('status', short(folder))}"
        )
    return record


def _queued(folder: Path, record: Record) -> list[Candidate]:
    requests = [*(each.request for each in record.queued), *Inbox(folder).unread(record)]
    return [each.variant for each in requests if each.variant]


def _refuse_repeat(folder: Path, record: Record, variant: Candidate) -> None:
    """A study in cycles may try a variant again, as each cycle has new seeds."""
    if variant in _queued(folder, record):
        raise BadInput("That variant is queued already.")
    if record.spec.is_race and (number := record.variant_number(variant)) is not None:
        known = f"variant #{number}" if number else "the baseline"
        raise BadInput(f"That is {known}, which the race has already.\nGive other values.")


def _too_late(folder: Path, more: int) -> str:
    """A warning if the budget has no room for the queued variants and so many `more`."""
    journal = Journal(folder, read_spec(folder))
    record = journal.record
    queued = len(_queued(folder, record))
    if record.spec.is_race:
        budget = RaceBudget(journal, workers=1)
        shares, cap = budget.split(), "budget.trainings"
        room = budget.left_to_search(shares) - more * shares.race >= queued + more
    else:
        cycles = len(record.cycles) + bool(record.proposal) - (-queued // record.spec.variants)
        room, cap = cycles + more <= record.budget.cycles, "budget.cycles"
    late = f"\nThe search is nearly over, so this may wait until you resume with a higher {cap}."
    return "" if room else late


def _remember_keys(folder: Path, spec: Spec) -> None:
    """So that this process masks the keys that the study's own has read from files."""
    if snapshot := Snapshot.read(folder):
        snapshot.remember_keys()
    if file := (spec.llm or {}).get("api_key_file"):
        remember_keys_in(Path(file))
