# @package _global_
task: Drive a weak car up the hill to the flag in few steps.

env:
  type: llmrl.envs.tasks:Task
  id: MountainCar-v0
  step_limit: 200
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: -120
  step_size: 1.0
  warmup: 20
  description: >-
    A car starts at rest in a valley, near position -0.5, and must reach a flag at 0.5 on the
    right hill. Its engine is too weak to drive straight up. The observation is [0] the position
    (-1.2 to 0.6) and [1] the velocity (-0.07 to 0.07). Action 0 accelerates left, 1 coasts and 2
    accelerates right. Every step pays -1. The episode ends at the flag, or after 200 steps.
