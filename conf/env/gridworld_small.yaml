# @package _global_
# The grid that the default agent settings were made for. It leaves little to improve.
defaults: [gridworld, _self_]

task: Reach the goal of a grid from a random start, quickly and without entering a trap.

env:
  size: 6
  traps: 5
  slip: 0.0
  layout_seed: 0

training:
  episodes: 200
