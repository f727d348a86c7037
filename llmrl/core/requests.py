"""What the user asks of a study while it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from llmrl.core.candidates import Candidate
from llmrl.core.knobs import Value


@dataclass(frozen=True)
class UserRequest:
    """A note's `text` for the model, a `variant` to train, or the wish to finish and test.

    `changes` made the variant of the best at that time. Without them it is to be tried as it is.
    """

    kind: Literal["note", "variant", "finish"]
    text: str = ""
    variant: Candidate | None = None
    changes: Mapping[str, Value] = field(default_factory=dict)
