"""The user's own code in a study: which files it names, and the snapshot that it runs from."""

import glob
import hashlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.overrides import dotted_keys
from llmrl.core.spec import Spec
from llmrl.core.type_names import CUSTOM_ENV
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import WORKSPACE, remove_abandoned
from llmrl.execution.workspace import Workspace
from llmrl.keys.masked_files import mask_files
from llmrl.runtime.components import build, with_values
from llmrl.runtime.loading import file_of
from llmrl.trainers.script.option import Script

_TESTS = ("tests", "test", "test_*.py", "*_test.py", "conftest.py", "pytest.ini", "pyproject.toml")


def own_files(spec: Spec) -> dict[str, str]:
    """A hash of each file of code that the settings name, by its path."""
    references = [*_classes(spec), *(_script(spec).references if spec.setup.is_script else ())]
    paths = [file_of(each) or Path(each) for each in references]
    return {str(path): _hash(path) for path in paths if path.is_absolute()}


def sources_of(specs: Sequence[Spec]) -> Sources | None:
    """What these studies run, or None if all of it is llmrl's own."""
    if not (specs := [spec for spec in specs if spec.setup.is_script or _classes(spec)]):
        return None
    project, arguments, results = Path.cwd(), list[str](), list[str]()
    pythons: list[str] = []
    for spec in specs:
        if spec.setup.is_script:
            script = _script(spec)
            project = Path(script.project)
            arguments += script.arguments
            results.append(script.results)
            pythons += script.pythons
        else:
            parts = {
                "env": spec.setup.env,
                "rewards": spec.setup.rewards,
                "agent": spec.setup.agent,
            }
            arguments += [f"{key}={value}" for key, value in dotted_keys(parts).items()]
        for reference in _classes(spec):
            arguments += ["-m", reference.rpartition(":")[0]]
            pythons.append(sys.executable)
        arguments += [
            f"{knob.name}={item}"
            for knob in spec.knobs
            for choice in knob.choices
            for item in (choice if isinstance(choice, tuple) else [choice])
        ]
    edited = [glob.escape(path) for spec in specs for path in spec.setup.edit]
    included = [each for spec in specs for each in spec.snapshot.include]
    for spec in specs:
        arguments += spec.setup.test
        # A test runner finds these by itself, and through a link they would import unedited code.
        included += _TESTS if spec.setup.test else ()
    return Sources(
        project=project,
        code=tuple({Path(path): None for spec in specs for path in spec.files}),
        arguments=tuple(arguments),
        results=tuple(results),
        pythons=tuple(dict.fromkeys(pythons)),
        include=tuple(dict.fromkeys([*included, *edited])),
        ignore=tuple({each: None for spec in specs for each in spec.snapshot.ignore}),
    )


def take_snapshot(folder: Path, specs: Sequence[Spec]) -> Snapshot | None:
    """Raises `BadInput` if the code is no longer what the studies were planned with."""
    for path, known in {
        path: known for spec in specs for path, known in spec.files.items()
    }.items():
        if _hash(Path(path)) != known:
            raise BadInput(
                f"{path} has changed or gone since the study began, and {folder} holds no copy of "
                "it. Nothing was changed.\nPut the file back as it was, or start a new study."
            )
    sources = sources_of(specs)
    return Snapshot.take(sources, folder) if sources else None


def snapshot_for(
    folder: Path, spec: Spec, sweep: Path | None, ignore: Sequence[str]
) -> Snapshot | None:
    """The snapshot of a study that has trials to run. Raises `Halt` if its data has changed."""
    snapshot = Snapshot.read(folder)
    if not snapshot and sweep and (shared := Snapshot.read(sweep)):
        snapshot = shared.shared_with(folder)
    if not snapshot:
        return take_snapshot(folder, [spec])
    snapshot = snapshot.ignoring(ignore) if ignore else snapshot
    snapshot.verify()
    return snapshot


@contextmanager
def running_from(snapshot: Snapshot | None, spec: Spec) -> Iterator[Workspace | None]:
    """`workspace_of`, from which this process loads the user's classes too."""
    with (
        workspace_of(snapshot, spec) as workspace,
        workspace.imported() if workspace else nullcontext(),
    ):
        yield workspace


@contextmanager
def workspace_of(snapshot: Snapshot | None, spec: Spec) -> Iterator[Workspace | None]:
    """The working copy for the user's classes, if there are any. What they write is kept."""
    with ExitStack() as stack:
        workspace = None
        if snapshot:
            snapshot.remember_keys()
            stack.callback(remove_abandoned, snapshot.folder.parent / "trials")
        if snapshot and _classes(spec):
            workspace = Workspace(snapshot, snapshot.folder.parent / WORKSPACE)
            stack.callback(mask_files, workspace.root)
            stack.callback(workspace.remove_inputs)
            workspace.fill()
        yield workspace


@contextmanager
def code_of(folder: Path, spec: Spec) -> Iterator[None]:
    """Load the user's classes as the study had them, without writing in its folder."""
    with ExitStack() as stack:
        if _classes(spec) and (snapshot := Snapshot.read(folder)):
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="llmrl-"))
            workspace = Workspace(snapshot, Path(scratch))
            workspace.fill()
            stack.enter_context(workspace.imported())
        yield


def _script(spec: Spec) -> Script:
    script: Script = build(with_values(spec.setup.agent, "agent", spec.baseline))
    return script


def _classes(spec: Spec) -> list[str]:
    """The references of the user's classes, which run in llmrl's own processes."""
    setup, env = spec.setup, spec.setup.env
    sections = (env, setup.rewards, setup.agent, spec.proposer, spec.gate)
    references = [section["type"] for section in sections]
    if env["type"] == CUSTOM_ENV:
        references += [env["entry_point"], *(each["entry_point"] for each in env["wrappers"])]
    references.append(env.get("id"))  # Gymnasium imports the module of `module:Name-v0`
    return [str(each) for each in references if ":" in str(each) and not each.startswith("llmrl.")]


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else ""
