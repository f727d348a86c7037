# @package _global_
# Your own training script, unchanged: see docs/scripts.md.
defaults:
  - override /env: none

agent:
  type: llmrl.agents.script:Script
  command: null  # such as `python train.py --lr {lr} --seed {seed}`; no shell reads it
  evaluate: null  # a second command, which scores what the first left in {trained}
  edit: []  # files or patterns of the project that the model may change; it needs evaluate
  test: null  # a command that every edit must pass before it trains, such as `pytest -q`
  show: []  # further files that the model may read
  allow_unconfined: false  # true lets edited code run with your own rights where it cannot be confined
  results: stdout  # where its results are: stdout, stderr, monitor, tensorboard, or a text, JSON, CSV or .npz file
  regex: null  # for lines in a form of your own, such as 'reward (\S+) after (?P<step>\d+) steps'
  score: score  # the number in the results that is the score
  curve: auto  # the learning curve, if the score is one final value: {results: log.csv, score: train_return}
  metrics: {}  # further metrics to keep, as OUR_NAME: THEIR_NAME
  last: null  # how many of the last values of a series are averaged; null is 1, or 100 where each is one episode's
  workdir: trial  # it runs in a copy of the project, which is also {dir}; `project` keeps {dir} apart
  variables: {}  # environment variables for it, which may hold {placeholders} too
  pass_keys: []  # environment variables that look like keys, and that it may still see
  seeded: true  # false, if it takes no seed and draws a new one for itself each time
  deterministic: false  # true, if the task has no randomness, so that every seed gives the same run
  zoo: null  # RL Zoo's hyperparameters: see agent=zoo
  knobs: {}  # its hyperparameters, as NAME: {value: 0.001, low: 0.0001, high: 0.01, scale: log, meaning: ...}

trials_per_job: 1
test_seeds: 10
ablation_seeds: null

limits:
  seconds: 3600
  memory_mb: 16384
