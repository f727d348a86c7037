# @package _global_
# Any registered Gymnasium environment.
task: Earn the highest return.

env:
  type: llmrl.envs.registered:Registered
  id: null  # any Gymnasium id, such as Taxi-v4
  step_limit: null  # null keeps the environment's own; required where it has none
  kwargs: {}  # for gymnasium.make, as in +env.kwargs.is_rainy=true
  info: {}  # further keys of `info` to read, as for env=custom; is_success and success are found

training:
  episodes: 500
