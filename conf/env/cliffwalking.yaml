# @package _global_
task: Walk to the goal in few steps without falling off the cliff.

env:
  type: llmrl.envs.registered:Registered
  id: CliffWalking-v1
  step_limit: 100
  kwargs: {is_slippery: false}  # for gymnasium.make

training:
  episodes: 200
  threshold: -50.0

guardrails:
  trap_rate: {goal: minimize, margin: 0.05, limit: null}
