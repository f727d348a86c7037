"""Compare llm=local's int8 with float32 on one CPU thread: speed, and agreement on a text.

Usage: python scripts/benchmarks/local_model.py [MODEL]
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax

from llmrl.core.watcher import Watcher
from llmrl.llm.interface import Message
from llmrl.llm.local import hub
from llmrl.llm.local.chat import load_chat
from llmrl.llm.local.network import borrow

READ, WRITTEN = 256, 100
TEXT = Path(__file__).parents[2] / "docs/models.md"


def ignore(*_: object) -> None:
    pass


def measure(folder: Path, precision: str, tokens: list[int]) -> tuple[float, float, Any]:
    """Tokens read and written per CPU second, and the log-probabilities of each step."""
    with borrow(folder, "cpu", precision, len(tokens), 1, ignore) as network:
        network.read(tokens[-2:], ignore)  # pages the weights in
        start = time.process_time()
        network.read(tokens[:READ], ignore)
        middle = time.process_time()
        rows = [network.scores(tokens[: READ + 1 + i], lambda _: []) for i in range(WRITTEN)]
        end = time.process_time()
    return READ / (middle - start), WRITTEN / (end - middle), log_softmax(np.array(rows), axis=1)


def main(model: str = "HuggingFaceTB/SmolLM2-360M-Instruct") -> None:
    folder = hub.fetch(model, Watcher())
    tokens = load_chat(folder).encode((Message("user", TEXT.read_text()),))[: READ + WRITTEN]
    read, written, exact = measure(folder, "float32", tokens)
    read8, written8, rounded = measure(folder, "int8", tokens)
    agreement = (exact.argmax(1) == rounded.argmax(1)).mean()
    divergence = (np.exp(exact) * (exact - rounded)).sum(1).mean()
    print(f"{model}, int8 against float32")
    print(f"reading  {read8 / read:.1f}x ({read8:.0f} against {read:.0f} tokens/s)")
    print(f"writing  {written8 / written:.1f}x ({written8:.1f} against {written:.1f} tokens/s)")
    print(f"same likeliest token in {agreement:.0%} of {WRITTEN} steps; KL {divergence:.4f} nats")


if __name__ == "__main__":
    main(*sys.argv[1:])
