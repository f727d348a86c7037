# @package _global_
task: Find the way through a small maze in few steps.

env:
  type: llmrl.envs.registered:Registered
  id: llmrl/Maze-v0
  step_limit: 100
  kwargs: {}  # for gymnasium.make

training:
  episodes: 200

published:
  optimum: 1.0
  warmup: 20
  description: >-
    The agent walks through a maze of 3 rows and 3 columns. The state is 3 * row + column, with
    row 0 at the top. It starts in state 0, and the goal is state 8. Action 0 moves up, 1 down, 2
    right and 3 left. Some neighbouring cells have a wall between them, and a move into a wall or
    the border leaves the agent in place. Reaching the goal pays 1 and ends the episode. Every
    other step pays -0.011, for at most 100 steps.
