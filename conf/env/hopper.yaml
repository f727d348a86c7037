# @package _global_
task: Hop forward on one leg without falling.

env:
  type: llmrl.envs.tasks:Task
  id: Hopper-v5
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 1000
  step_size: 0.1
  warmup: 20
  description: >-
    A robot with one leg must hop forward. The observation is [0] the torso's height (1.25 at the
    start), [1] its angle, [2] to [4] the angles of the thigh, leg and foot joints, [5] and [6]
    the torso's forward and upward velocity, [7] its angular velocity, and [8] to [10] the joints'
    angular velocities. The action is a torque for each of the three joints, of which at most -1
    to 1 takes effect. Every step pays 1 plus the forward velocity, less 0.001 times the squares
    of the torques as given. The episode ends when the height is below 0.7 or the torso leans more
    than 0.2 radians, or after 1000 steps.
