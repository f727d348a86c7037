# @package _global_
# Your own Gymnasium environment: see docs/your-environment.md.
task: Earn the highest return.

env:
  type: llmrl.envs.custom:Custom
  entry_point: null  # file.py:Name or package.module:Name, of a class or a function that makes one
  kwargs: {}  # its arguments
  wrappers: []  # innermost first, each as file.py:Name or {entry_point: ..., kwargs: {...}}
  step_limit: null  # null keeps the environment's own, or else cuts an episode at 1,000 steps
  info: {}  # KEY: mean, sum, last, max or any, over an episode; null leaves a key out

training:
  episodes: 500
