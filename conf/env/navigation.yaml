# @package _global_
task: Drive round a closed corridor without hitting a wall.

env:
  type: llmrl.envs.tasks:Task
  id: llmrl/Navigation-v0
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 2500
  step_size: 1.0
  warmup: 20
  description: >-
    A robot drives round a closed corridor, 3 metres wide with square corners, from a random place
    and heading. The observation is five noisy distances to the walls in metres: [0] to the left,
    [1] half left, [2] ahead, [3] half right and [4] to the right. Action 0 goes 0.2 metres
    forward and pays 5. Action 1 turns right and action 2 turns left, by 0.2 radians while
    creeping forward, and each pays -0.5. Any distance below 0.4 is a crash, which pays -200 and
    ends the episode. Otherwise it ends after 1000 steps.
