# @package _global_
task: Return the ball with the left paddle every time.

env:
  type: llmrl.envs.tasks:Task
  id: llmrl/Pong-v0
  step_limit: 1000
  kwargs: {}  # for gymnasium.make

training:
  episodes: 500

published:
  optimum: 3
  step_size: 1.0
  warmup: 20
  description: >-
    The agent plays the left paddle in Pong, on a field 800 wide and 600 high where y grows
    downward. The observation is [0] the y of the paddle's centre, [1] the ball's x, [2] its y,
    and [3] and [4] its velocity along x and y (-5 to 5). The paddle is 80 tall. Action 0 moves it
    up by 5, action 1 moves it down by 5 and action 2 holds it still. Each ball that the agent
    returns pays 1. The episode ends when either side misses, or after 1000 steps, which is time
    for three returns.
