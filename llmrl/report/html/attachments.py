"""The files that a report carries, so that its commands need nothing of the study's folder."""

import base64
import json
import re
import tempfile
from hashlib import sha256
from html.parser import HTMLParser
from os.path import relpath
from pathlib import Path

from llmrl.core.codec import decode, encode
from llmrl.core.diffs import file_patch
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split, unquote
from llmrl.core.record import Record
from llmrl.core.spec import SIDE_FOLDERS, Spec
from llmrl.core.text import digest
from llmrl.execution.snapshot import Snapshot
from llmrl.keys.redaction import redact, redact_data
from llmrl.llm.tape import TAPE, Tape, read_calls
from llmrl.report.views import Views, handed_on_files
from llmrl.search.exports import PATCH
from llmrl.search.folder import CONFIG_COPY, lone_study
from llmrl.search.journal import JOURNAL, write_events

CHECKSUMS, START, SIDES_PATCH = "project.sha256", "start.json", "a-to-b.patch"
SETTINGS = "all-settings.yaml"

_LARGEST = 5_000_000  # bytes of one file
_PATH = re.compile(r"study-[0-9a-f]{6}(/[^/.\\\0][^/\\\0]*)+")


def home(spec: Spec) -> str:
    """The folder that a study's files are unpacked into."""
    return f"study-{digest(spec.study_id)[:6]}"


def attachments(folder: Path, record: Record, replies: bool) -> dict[str, str]:
    """Each file's text by its path from `home`, with keys masked."""
    spec = record.spec
    settings = redact(_text(folder / ".hydra/config.yaml") or "")
    if spec.sides:
        texts = {SIDES_PATCH: redact(_sides_patch(folder, spec)), SETTINGS: settings}
        return {name: text for name, text in texts.items() if text}
    conf = folder / CONFIG_COPY
    paths = {f"conf/{p.relative_to(conf)}": p for p in sorted(conf.rglob("*")) if p.is_file()}
    if record.finished:
        own = [folder / "best.json", *folder.glob("best_*.py"), *folder.glob("best_*.y*ml")]
        paths |= {path.name: path for path in own}
        paths |= {p.name: p for p in handed_on_files(spec, folder) if ".json" in p.suffix}
    for key, value in map(split, spec.overrides):
        if key == "start":
            start = project_folder(folder, spec) / unquote(value)
            paths[START] = lone_study(start) / "best.json" if start.is_dir() else start
    texts = {name: text for name, path in paths.items() if (text := _text(path)) is not None}
    if START in texts and not _is_start(texts[START], spec):
        del texts[START]
    texts[PATCH] = file_patch(spec.edited, spec.setup.edited_files(record.incumbent))
    texts[CHECKSUMS] = _checksums(folder)
    texts = {name: redact(text) for name, text in texts.items()}
    texts |= {**(_for_replay(folder, record) if replies else {}), SETTINGS: settings}
    return {name: text for name, text in texts.items() if text}


def evaluation_code(folder: Path, spec: Spec) -> dict[str, str]:
    """The files that a script's evaluation names, which alone can say what its score means."""
    snapshot = _baseline_snapshot(folder, spec)
    if not (snapshot and spec.setup.is_script):
        return {}
    named, top = spec.setup.agent["evaluate"] or (), snapshot.manifest.top
    paths = [path for path in snapshot.manifest.copies if str(top / path) in named]
    texts = {path.name: _text(snapshot.copy_of(path)) for path in paths}
    return {f"The evaluation's code, {name}": text for name, text in texts.items() if text}


def project_folder(folder: Path, spec: Spec) -> Path:
    """Where the study was started, as far as that is known."""
    if spec.setup.is_script:
        return Path(spec.setup.agent["project"])
    snapshot = _baseline_snapshot(folder, spec)
    return snapshot.manifest.top / snapshot.manifest.project if snapshot else Path.cwd()


def address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def attached(page: str) -> dict[Path, bytes]:
    """The files in a report. Raises `BadInput` for one that would land outside its `home`."""
    files = {}

    class Links(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if path := dict(attrs).get("data-path"):
                content = re.fullmatch(r"data:[^,]*,([\w+/]*=*)", dict(attrs).get("href") or "")
                if not (_PATH.fullmatch(path) and content and len(content[1]) % 4 == 0):
                    raise BadInput(
                        f"This report's {path[:80]!r} is damaged. Nothing was written.\n"
                        "Ask for the report again."
                    )
                files[Path(path)] = base64.b64decode(content[1])

    Links().feed(page)
    return files


def _baseline_snapshot(folder: Path, spec: Spec) -> Snapshot | None:
    return Snapshot.read(folder / SIDE_FOLDERS[0] if spec.sides else folder)


def _text(path: Path) -> str | None:
    """With its own line endings. None if it is gone, too large or no text."""
    try:
        return path.read_bytes().decode() if path.stat().st_size <= _LARGEST else None
    except (OSError, UnicodeDecodeError):
        return None


def _is_start(text: str, spec: Spec) -> bool:
    """Whether this is a candidate's file that still holds the baseline's values."""
    try:
        values, baseline = json.loads(text)["values"], json.loads(json.dumps(spec.baseline.values))
        return all(baseline.get(name) == value for name, value in values.items())
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _for_replay(folder: Path, record: Record) -> dict[str, str]:
    """The replies and the user's requests. Masking a key in the files would break a checksum."""
    with tempfile.TemporaryDirectory() as scratch:
        tape, path = Tape(Path(scratch), compact=True), Path(scratch, TAPE)
        for call in read_calls(folder):
            tape.call(call)
            if path.stat().st_size > _LARGEST:
                break
        if not (replies := _text(path)):
            return {}
        own = (each for v in Views.all(record.spec.setup) for each in v.replayed_events(record))
        masked = [decode(type(e), redact_data(encode(e))) for e in (*record.requests, *own)]
        write_events(path.parent, masked)
        return {TAPE: replies, JOURNAL: _text(path.with_name(JOURNAL)) or ""}


def _checksums(folder: Path) -> str:
    """Of the Python files that the trials ran, in the form of sha256sum."""
    if not (snapshot := Snapshot.read(folder)):
        return ""
    copies = {path: snapshot.copy_of(path) for path in snapshot.manifest.copies}
    return "".join(
        f"{sha256(copy.read_bytes()).hexdigest()}  {relpath(path, snapshot.manifest.project)}\n"
        for path, copy in copies.items()
        if path.suffix == ".py" and copy.is_file()
    )


def _sides_patch(folder: Path, spec: Spec) -> str:
    assert spec.sides is not None
    sides = []
    for snapshot in filter(None, (Snapshot.read(folder / side) for side in SIDE_FOLDERS)):
        project = snapshot.copy_of(snapshot.manifest.project)
        inside = (path for path in spec.sides.files if ".." not in Path(path).parts)
        sides.append({path: _text(project / path) or "" for path in inside})
    return file_patch(*sides) if len(sides) == 2 else ""
