# @package _global_
env:
  step_limit: 200  # a run then has at least two episodes
task: >-  # shown only with agent.describe=true
  Keep a pole upright on a cart. The state is the cart's position and velocity, then the pole's
  angle and angular velocity; positive is to the right. Action 0 pushes the cart left and 1 right.
  Every step pays 1, until the pole leans too far or the cart leaves the track.
