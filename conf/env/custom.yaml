# @package _global_
# Your own Gymnasium environment: see docs/environments.md.
task: Earn the highest return.

env:
  type: llmrl.envs.custom:Custom
  entry_point: null  # file.py:Name or package.module:Name, of a class or a function that makes one
  kwargs: {}  # its arguments
  wrappers: []  # innermost first, each as file.py:Name, gymnasium.wrappers:Name or {entry_point: ..., kwargs: {...}}
  step_limit: null  # null keeps the environment's own; with none, it is 1,000 or twice the longest random episode
  info: {}  # how each key of `info` is summed up: see docs/reference.md#metrics-from-info

training:
  episodes: 500
