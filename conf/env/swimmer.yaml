# @package _global_
task: Swim as far to the right as possible.

env:
  type: llmrl.envs.tasks:Task
  id: Swimmer-v5
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 250
  step_size: 0.1
  warmup: 20
  description: >-
    A body of three links swims through a thick fluid by bending its two joints, and must travel
    along x. The observation is [0] the front link's angle, [1] and [2] the joints' angles, [3]
    and [4] the front's velocity along x and y, [5] the front link's angular velocity, and [6] and
    [7] the joints' angular velocities. The action is a torque for each joint, of which at most -1
    to 1 takes effect. Every step pays the velocity along x, less 0.0001 times the squares of the
    torques as given. The episode lasts 1000 steps.
