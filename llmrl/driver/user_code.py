"""The user's own code in a study: which files it names, and the snapshot that it runs from."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from llmrl.core.errors import BadInput, suggest
from llmrl.core.overrides import dotted_keys
from llmrl.core.spec import Spec
from llmrl.core.text import count, shorten
from llmrl.envs.custom import Custom
from llmrl.envs.registered import Registered
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import WORKSPACE, remove_abandoned
from llmrl.execution.workspace import Workspace
from llmrl.keys.masked_files import mask_files
from llmrl.prompts import shipped_templates
from llmrl.runtime.components import build, component_class, with_values
from llmrl.runtime.loading import file_of
from llmrl.trainers.script.option import Script

_CUSTOM = "llmrl.envs.custom:Custom"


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
    for spec in specs:
        if spec.setup.is_script:
            script = _script(spec)
            project = Path(script.project)
            arguments += script.arguments
            results.append(script.results)
        else:
            parts = {
                "env": spec.setup.env,
                "rewards": spec.setup.rewards,
                "agent": spec.setup.agent,
            }
            arguments += [f"{key}={value}" for key, value in dotted_keys(parts).items()]
        for reference in _classes(spec):
            arguments += ["-m", reference.rpartition(":")[0]]
        arguments += [f"{knob.name}={choice}" for knob in spec.knobs for choice in knob.choices]
    return Sources(
        project=project,
        code=tuple({Path(path): None for spec in specs for path in spec.files}),
        arguments=tuple(arguments),
        results=tuple(results),
        include=tuple({each: None for spec in specs for each in spec.snapshot.include}),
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
            stack.enter_context(workspace.imported())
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


def snapshot_rows(snapshot: Snapshot | None) -> list[tuple[str, str]]:
    if not snapshot:
        return []
    manifest = snapshot.manifest
    project = manifest.top / manifest.project

    def listed(paths: Sequence[Path]) -> str:
        whole = (manifest.top / path for path in paths)
        names = (path.relative_to(project) if project in path.parents else path for path in whole)
        return shorten(", ".join(map(str, names)), 120)

    text = f"{count(len(manifest.copies), 'file')} copied, so that you can go on editing them"
    if manifest.watched:
        text += f"\nread in place, and not to be changed: {listed([*manifest.watched])}"
    if manifest.outputs:
        text += f"\ntaken for earlier output, and empty in trials: {listed(manifest.outputs)}"
    return [("snapshot", text)]


def plan_rows_of_own_code(spec: Spec) -> list[tuple[str, str]]:
    """What llmrl took from the user's code without being told."""
    rows = [("prompts", f"your own {', '.join(spec.prompts)}")] if spec.prompts else []
    for name in sorted(spec.prompts.keys() - set(shipped_templates())):
        if spec.proposer["type"].startswith("llmrl.") and name not in "".join(
            spec.prompts.values()
        ):
            rows.append(("warning", f"Nothing uses {name}. {suggest(name, shipped_templates())}"))
    if component_class(spec.setup.env) is Custom:
        rows.append(
            ("episodes", f"end after {spec.problem.step_limit:,} steps at most: see env.step_limit")
        )
    if "info" in spec.setup.env and issubclass(
        component_class(spec.setup.env), Custom | Registered
    ):
        info = spec.setup.env["info"]
        read = [
            f"{key} ({how['episode']}{', not seen in random play' * ('unseen' in how)})"
            for key, how in info.items()
        ]
        rows.append(("from info", ", ".join(read) or "no numbers were seen: see env.info"))
    if spec.setup.is_script:
        limit = f"at most {spec.setup.limits.disk_mb:,} MB (limits.disk_mb)"
        rows.append(("disk", f"{limit}: past that, the oldest trials lose their large files"))
    return rows


def _script(spec: Spec) -> Script:
    script: Script = build(with_values(spec.setup.agent, "agent", spec.baseline))
    return script


def _classes(spec: Spec) -> list[str]:
    """The references of the user's classes, which run in llmrl's own processes."""
    setup, env = spec.setup, spec.setup.env
    sections = (env, setup.rewards, setup.agent, spec.proposer, spec.gate)
    references = [section["type"] for section in sections]
    if env["type"] == _CUSTOM:
        references += [env["entry_point"], *(each["entry_point"] for each in env["wrappers"])]
    references.append(env.get("id"))  # Gymnasium imports the module of `module:Name-v0`
    return [str(each) for each in references if ":" in str(each) and not each.startswith("llmrl.")]


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else ""
