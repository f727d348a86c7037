# @package _global_
task: Swing the tip of a two-link chain above the line in few steps.

env:
  type: llmrl.envs.tasks:Task
  id: Acrobot-v1
  step_limit: 500
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:  # not one of the paper's tasks, so these are llmrl's own
  optimum: -80
  step_size: 1.0
  warmup: 20
  description: >-
    Two links hang from a pivot, and only the joint between them has a motor. The tip must swing
    one link's length above the pivot. The observation is [0] the cosine and [1] the sine of the
    upper link's angle from hanging down, [2] the cosine and [3] the sine of the joint's angle,
    and [4] and [5] their angular velocities (within 12.6 and 28.3). Actions 0, 1 and 2 apply a
    torque of -1, 0 and 1. Every step short of the goal pays -1. The episode ends at the goal, or
    after 500 steps.
