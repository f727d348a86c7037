# @package _global_
task: Drive a weak car up the hill to the flag with little effort.

env:
  type: llmrl.envs.tasks:Task
  id: MountainCarContinuous-v0
  step_limit: 999
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 100
  step_size: 1.0
  warmup: 20
  description: >-
    A car starts at rest in a valley, near position -0.5, and must reach a flag at 0.45 on the
    right hill. Its engine is too weak to drive straight up. The observation is [0] the position
    (-1.2 to 0.6) and [1] the velocity (-0.07 to 0.07). The action is a force, positive to the
    right, of which at most -1 to 1 takes effect. Every step costs 0.1 times the square of the
    action as given, and the flag pays 100. The episode ends at the flag, or after 999 steps.
