# @package _global_
task: Keep two stacked poles upright by pushing their cart.

env:
  type: llmrl.envs.tasks:Task
  id: InvertedDoublePendulum-v5
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 10000
  step_size: 0.1
  warmup: 20
  description: >-
    One pole is hinged on a cart and a second on top of the first. Both must be kept upright. The
    observation is [0] the cart's position, [1] and [2] the sines of the lower and upper hinge
    angles, [3] and [4] their cosines, [5] the cart's velocity, [6] and [7] the hinges' angular
    velocities, and [8] the force from the end of the rail. The action is a force on the cart, of
    which at most -1 to 1 takes effect. Every step pays 10, less small costs for a low or
    off-centre tip and for fast hinges. The episode ends when the tip drops from its height of 1.2
    to 1, or after 1000 steps.
