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
