# @package _global_
env:
  step_limit: 200  # a run then has at least two episodes
task: >-  # shown only with agent.describe=true
  Swing the tip of a hanging two-link chain above its pivot. The state is the cosine and sine of the
  upper link's angle, the same of the joint's angle, and their two angular velocities. Actions 0, 1
  and 2 turn the joint with a torque of -1, 0 and 1. Every step short of the goal pays -1.
