# @package _global_
task: Walk to the goal in few steps without falling off the cliff.

env:
  type: llmrl.envs.registered:Registered
  id: CliffWalking-v1
  step_limit: 100
  kwargs:  # for gymnasium.make
    is_slippery: ${published.rules}  # false, except in experiment=policy_search

training:
  episodes: 200
  threshold: -50.0

guardrails:
  trap_rate: {goal: minimize, margin: 0.05, limit: null}

published:
  optimum: -15
  warmup: 20
  description: >-
    The agent walks on a grid of 4 rows and 12 columns. The state is 12 * row + column, with row 0
    at the top. It starts in state 36, the goal is state 47, and states 37 to 46 between them are
    a cliff. Action 0 moves up, 1 right, 2 down and 3 left. The ground is slippery: a move goes as
    meant one time in three, and to each side one time in three, but never backward. The border
    leaves the agent in place. A step pays -1, and a step off the cliff pays -100 and returns the
    agent to the start. The episode ends at the goal, or after 100 steps.
