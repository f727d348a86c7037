"""Reading what a script printed, or wrote to a log of plain text.

| Printed | `agent.score` |
|---|---|
| `{"score": 0.42}` or `{'score': np.float32(0.42)}` | `score` |
| `step=10 score=0.42`, `Final score: tensor(0.42)`, or nothing but numbers | `score` |
| `Mean reward: 21.5 +/- 3.1` | `mean_reward` |
| `Average test return over 50 episodes: -54.7` | `average_test_return` |
| `global_step=512, episodic_return=[21.]` | `episodic_return` |
| `[eval] episode_reward=21.5` | `eval/episode_reward` |
| the tables of SB3's `verbose=1`, rounded to three digits | `rollout/ep_rew_mean` |

The group before `/` may be left out if one name fits, or one evaluation's. `best score: 9` is
`best_score`, and never `score`. Python's `logging` prints to `stderr`.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.trainers.script.log_text import printed_text
from llmrl.trainers.script.objects import find_objects
from llmrl.trainers.script.plain_text import find_pairs, meant, measured
from llmrl.trainers.script.printed_numbers import NUMBER, value_at
from llmrl.trainers.script.records import Record, log_of, reports_trouble
from llmrl.trainers.script.series import Log

_ONLY_NUMBERS = re.compile(rf"(?:\s*+(?:{NUMBER.pattern})[ \t]*+(?:\n|\Z))++\s*+")


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    """A name is taken from the printed objects if they have it, and else from the other lines."""
    text = printed_text(path, running)
    if _ONLY_NUMBERS.fullmatch(text):
        return log_of([Record({"score": value_at(word)[0]}) for word in text.split()], wanted)
    objects = [*find_objects(text)]
    log = log_of([r for *_, records in objects for r in records], wanted, whole_lists=True)
    rest = [name for name in wanted if name not in log.series]
    if wanted and not rest:
        return log
    lines: list[Record] = []
    place = 0
    for start, end, records in objects:
        lines += find_pairs(text[place:start])
        if any(map(reports_trouble, records)):  # then the lines above it came to nothing
            lines.append(Record({"status": "failed"}))
        place = end
    lines += find_pairs(text[place:], running)
    plain = _log_of_lines(lines, rest)
    if not objects and not plain.names:
        raise BadInput(
            f'{path.name} has no result such as score: 1.5, score=1.5 or {{"score": 1.5}}.\n'
            "For another form of line, set agent.regex. If the results are in a file, or come "
            "from `logging` (stderr), set agent.results."
        )
    has_score = bool(wanted) and next(iter(wanted)) in log.series
    steps = log.steps if has_score else max(log.steps, plain.steps)
    return Log(plain.series | log.series, [*dict.fromkeys(log.names + plain.names)], steps)


def _log_of_lines(lines: list[Record], wanted: Collection[str]) -> Log:
    records = [*measured(lines, wanted)]
    names = dict.fromkeys(name for record in records for name in record.values)
    keys = {name: meant(name, names) or name for name in wanted}
    log = log_of(records, keys.values())
    found = {name: log.series[key] for name, key in keys.items() if key in log.series}
    return replace(log, series=found) if wanted else log
