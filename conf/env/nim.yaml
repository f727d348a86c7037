# @package _global_
task: Win at Nim by leaving the last stick to the opponent.

env:
  type: llmrl.envs.registered:Registered
  id: llmrl/Nim-v0
  step_limit: 10
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 1.0
  warmup: 20
  description: >-
    Two players take turns removing sticks from a pile of 10, and whoever takes the last stick
    loses. The agent goes first, and the opponent plays perfectly. The state is the number of
    sticks left on the agent's turn, 0 to 10. The action is the number to take: 1, 2 or 3. Taking
    more than are left loses at once. A win pays 1 and a loss pays -1, and either ends the
    episode.
