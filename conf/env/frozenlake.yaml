# @package _global_
task: Cross a slippery frozen lake to the goal without falling into a hole.

env:
  type: llmrl.envs.registered:Registered
  id: FrozenLake-v1
  step_limit: 100
  kwargs: {map_name: 4x4, is_slippery: true}  # for gymnasium.make

training:
  episodes: 1000
  threshold: 0.5

guardrails:
  trap_rate: {goal: minimize, margin: 0.05, limit: null}

published:
  optimum: 1.0
  warmup: 20
  description: >-
    The agent crosses a frozen lake of 4 rows and 4 columns. The state is 4 * row + column, with
    row 0 at the top. It starts in state 0, the goal is state 15, and states 5, 7, 11 and 12 are
    holes. Action 0 moves left, 1 down, 2 right and 3 up. The ice is slippery: a move goes as
    meant one time in three, and to each side one time in three, but never backward. The border
    leaves the agent in place. The goal pays 1 and nothing else pays. The episode ends at the
    goal, in a hole, or after 100 steps.
