# @package _global_
task: Move the tip of a two-joint arm to a target with little effort.

env:
  type: llmrl.envs.tasks:Task
  id: Reacher-v5
  step_limit: 50
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: -5
  step_size: 0.1
  warmup: 20
  description: >-
    An arm with two joints lies in a plane, and must bring its fingertip to a target placed at
    random. The observation is [0] and [1] the cosines of the shoulder and elbow angles, [2] and
    [3] their sines, [4] and [5] the target's x and y (within 0.2), [6] and [7] the joints'
    angular velocities, and [8] and [9] the fingertip's x and y minus the target's. The action is
    a torque for each joint, of which at most -1 to 1 takes effect. Every step costs the distance
    to the target plus the squares of the torques as given. The episode lasts 50 steps.
