"""What a preset adds to the terminal, to MLflow, to the page and to the study's folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from llmrl.core.budget import Budget
from llmrl.core.events import Event
from llmrl.core.preset import Hook
from llmrl.core.record import Cycle, Record
from llmrl.core.spec import Spec
from llmrl.core.trials import Measurement
from llmrl.search.journal import Journal

if TYPE_CHECKING:
    from llmrl.report.console.terminal import Terminal
    from llmrl.report.mlflow.runs import Point, Run

Rows = list[tuple[str, str]]  # each is a heading and its text


class Views(Hook):
    """`files` are the names of those in the study's folder that are handed on with its result.

    With `many_cycles`, the shared views leave the cycles' metrics and their plot to this one.
    """

    role = "views"
    files: ClassVar[tuple[str, ...]] = ()
    many_cycles: ClassVar[bool] = False

    # In words.

    def plan_rows(self, spec: Spec, budget: Budget) -> Rows:
        return []

    def lists_knobs(self, spec: Spec) -> bool:
        """False if the proposer moves only knobs of its own, so that the plan's would mislead."""
        return True

    def event_rows(self, event: Event, record: Record) -> Rows | None:
        """None leaves the event to the terminal."""
        return None

    def terminal(self, label: str) -> "Terminal | None":
        """For a preset that shows the cycles in its own way."""
        return None

    def preface(self, record: Record) -> str:
        """Sentences that must come before the study's claim wherever it stands."""
        return ""

    def qualification(self, record: Record) -> str:
        """Sentences that must follow the study's claim wherever it stands."""
        return ""

    def result_rows(self, record: Record) -> Rows:
        """Beneath the claim, once there is a sealed test."""
        return []

    def facts(self, record: Record) -> Rows:
        """For the page's table of how the study was set up."""
        return []

    def changes(self, record: Record) -> list[str]:
        """The winner's changes, where its values alone tell too little."""
        return []

    def handed_on(self, spec: Spec, folder: Path) -> Mapping[str, str | None]:
        """The settings of a study that starts from this one. None drops a key's override."""
        return {}

    def inputs(self, spec: Spec) -> Mapping[str, str]:
        """For a setting that named a file of the user's, that of its `files` which can stand in."""
        return {}

    def replayed_events(self, record: Record) -> list[Event]:
        """Those that a replay reads from this study's journal."""
        return []

    # In files and plots.

    @contextmanager
    def live_files(self, folder: Path, journal: Journal) -> Iterator[list[Path]]:
        """Keep files current while the study runs. The list holds them once it has ended."""
        yield []

    def save_curves(self, record: Record, path: Path) -> bool:
        """Draw the search for the page. False if the usual plot will do."""
        return False

    def incumbent_scores(self, record: Record) -> list[tuple[int, float]]:
        """Further points for a comparison's curve: environment steps, and the objective."""
        return []

    # In MLflow. It already has the first `skip` cycles.

    def points(self, record: Record) -> "Mapping[Point, float]":
        """Metrics of the study's run."""
        return {}

    def variant_points(self, record: Record, measurement: Measurement) -> "Mapping[Point, float]":
        return {}

    def texts(self, record: Record, skip: int) -> Mapping[str, str]:
        """Artifacts of the study's run, by their paths."""
        return {}

    def runs(
        self, record: Record, skip: int, files_of: Callable[[Cycle], Mapping[str, str]]
    ) -> "Sequence[Run]":
        """Further children of the study's run."""
        return []


def has_many_cycles(spec: Spec) -> bool:
    return any(views.many_cycles for views in Views.all(spec.setup))


def handed_on_files(spec: Spec, folder: Path) -> list[Path]:
    names = [name for views in Views.all(spec.setup) for name in views.files]
    return [folder / name for name in names if (folder / name).is_file()]
