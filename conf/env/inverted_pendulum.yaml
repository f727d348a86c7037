# @package _global_
task: Keep a pole upright by pushing its cart.

env:
  type: llmrl.envs.tasks:Task
  id: InvertedPendulum-v5
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 1000
  step_size: 1.0
  warmup: 20
  description: >-
    A pole is hinged on a cart, and must be kept upright. The observation is [0] the cart's
    position, [1] the pole's angle from upright in radians, [2] the cart's velocity and [3] the
    pole's angular velocity. The action is a force on the cart, of which at most -3 to 3 takes
    effect. Every step with the pole up pays 1. The episode ends when the angle passes 0.2 on
    either side, or after 1000 steps.
