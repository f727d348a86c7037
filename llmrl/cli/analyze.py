"""`llmrl analyze`: statistics and heatmaps of a trajectories file."""

import re
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.presets.llm_agent import analysis
from llmrl.presets.llm_agent.comparison import RESULTS, TRAJECTORIES


def analyze(path: Path, out: Path | None, dims: str) -> None:
    if not (pair := re.fullmatch(r"(\d{1,3}), ?(\d{1,3})", dims)):
        raise BadInput("--dims names two of a state's numbers, from 0.\nWrite --dims 0,2.")
    if path.name == RESULTS:
        raise BadInput(f"analyze reads a line for each run.\nGive {path.with_name(TRAJECTORIES)}.")
    path = path / TRAJECTORIES if path.is_dir() else path
    analysis.analyze(path, out or path.parent, (int(pair[1]), int(pair[2])))
