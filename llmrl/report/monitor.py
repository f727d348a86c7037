"""Writing Stable-Baselines3's monitor files. What reads them is offered here too."""

import json
from collections.abc import Sequence

from llmrl.core.monitor import FLAGS, Episode, Monitor, summary
from llmrl.report.formatting import csv_text
from llmrl.storage.monitor_file import read_monitor
from llmrl.storage.tables import MAX_BYTES

__all__ = ["FLAGS", "MAX_BYTES", "Monitor", "monitor_text", "read_monitor", "summary"]


def monitor_text(episodes: Sequence[Episode], flags: Sequence[str], env: str) -> str:
    """A monitor file. Its clock starts with the segment."""
    rows = [
        [episode.reward, episode.length, episode.seconds, *(getattr(episode, f) for f in flags)]
        for episode in episodes
    ]
    head = json.dumps({"t_start": 0.0, "env_id": env})
    return f"#{head}\n{csv_text([['r', 'l', 't', *flags], *rows])}"
