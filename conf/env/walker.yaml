# @package _global_
task: Walk forward on two legs without falling.

env:
  type: llmrl.envs.tasks:Task
  id: Walker2d-v5
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 7000
  step_size: 0.1
  warmup: 20
  description: >-
    A robot with two legs must walk forward. The observation is [0] the torso's height (1.25 at
    the start), [1] its angle, [2] to [4] the angles of the right thigh, leg and foot joints, [5]
    to [7] those of the left, [8] and [9] the torso's forward and upward velocity, [10] its
    angular velocity, and [11] to [16] the six joints' angular velocities. The action is a torque
    for each joint in that order, of which at most -1 to 1 takes effect. Every step pays 1 plus
    the forward velocity, less 0.001 times the squares of the torques as given. The episode ends
    when the height leaves 0.8 to 2 or the torso leans more than 1 radian, or after 1000 steps.
