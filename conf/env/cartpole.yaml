# @package _global_
task: Keep a pole upright by pushing its cart left or right.

env:
  type: llmrl.envs.tasks:Task
  id: CartPole-v1
  step_limit: 500
  kwargs: {}  # for gymnasium.make
  random_start: false  # true starts the cart anywhere from -1.5 to 1.5

training:
  episodes: 500

published:
  optimum: 500
  step_size: 1.0
  warmup: 20
  description: >-
    A pole is hinged on a cart, and must be kept upright. The observation is [0] the cart's
    position (-2.4 to 2.4), [1] its velocity, [2] the pole's angle (-0.21 to 0.21 radians) and [3]
    its angular velocity; positive is to the right. Action 0 pushes the cart left and action 1
    pushes it right. Every step pays 1. The episode ends when the position or the angle leaves its
    range, or after 500 steps.
