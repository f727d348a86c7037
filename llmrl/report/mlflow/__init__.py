"""The tag `kind` says what a run is.

| `kind` | The run |
|---|---|
| `sweep` | the parent of a sweep's studies. Its description compares them |
| `study` | the parent of those below, named by a short id, its task, proposer and overrides |
| `baseline` | the baseline, with its `curve`. In a race, one for each of its trainings |
| `variant` | one variant, such as `cycle 2.3 accepted`, or in a race one training |
| `cycle` | a cycle with no usable reply, or one of a race's questions to the model |
| `test` | one side of the final test, or in a race one of its trainings |
| `confirmation` | a retest in policy search, or the verdict of a race's final test |

A study's params are `proposer`, `model`, `env`, `agent`, `rewards`, `seed`, `objective` and
`baseline.*`. Its tags are `result`, `changes`, `best.*`, `budget`, `stop_reason` and `folder`.
`changes` begins with `unproven:` until they have won the final test.
Notes that you add at the end of its description are kept. A metric's step is the cycle, and 0 is
the baseline.

| Metric | Meaning |
|---|---|
| `test.*`, `test_baseline.*` | the best and the baseline in the final test |
| `test.gain`, `test.gain_low`, `test.gain_high` | the claim and its interval; better is positive |
| `test_finalist.*` | the best variant, if it lost. The best is then the baseline, and the gain 0 |
| `incumbent.*` | outside a race, the current best after each cycle. After a win it errs high |
| `search.*` | what has been accepted and spent so far, and the gain in each retest |
| `segment.*` | each segment of online shaping |
| `reward.*`, `reward_model.*` | for a task in a sentence, each reward term and the model's fit |
| `spent.*` | the study's trials, trainings, environment steps, calls, tokens, dollars and minutes |

Its artifacts are `result.txt`, `cycles.csv`, `best.diff.txt`, the plots, `summary.json`,
`best.json` and any exported code. `stop/` has the prompt and reply that ended the search.

A variant's params are all its settings. Its tags include `verdict`, `reason`, `changes`, `flags`
and `author`, which is `user` for one that you queued. Its metrics, such as `score` and `curve`,
come from screening, and `confirm.gain_*` from its retest. A training that a race stopped has the
status `KILLED`. When `budget.cycles` is over 100, only retested variants get runs.

| A variant's artifact | Holds |
|---|---|
| `prompt.txt`, `reply.txt`, `reasoning.txt` | the last exchange, wrapped for reading |
| `attempts/` | earlier replies that were sent back, with their prompts |
| `patch.diff.txt` | what it changed |
| `verdict.txt`, `failure.txt` | what became of the cycle's variants, and why a trial failed |
| `agent.source.py`, `rewards.source.py`, `files.patch.txt` | its version of the code |

An interrupted study is marked as killed, and `llmrl resume` continues the same run. After `kill -9`
it shows as running until it is resumed or synced. At its end a study waits 10 seconds for a silent
store, and two minutes for a slow one. A password in the store's address is not kept with the study.
"""
