"""How a running trial tells of its progress, and learns that it is to stop."""

from collections.abc import Mapping


class Report:
    """A trainer calls it as it goes. This one ignores it all.

    Unless it is `live` the curve is not wanted yet, and a trainer need do no work for it.
    """

    live = False

    def __call__(self, step: int | None, metrics: Mapping[str, float]) -> None:
        """`step` is how far training has come, if that is known. May raise `Cancelled`."""

    def flush(self) -> None:
        """Pass on what has been reported."""

    def check(self) -> None:
        """Flush, and raise `Cancelled` if the trial is to stop."""


NO_REPORT = Report()
