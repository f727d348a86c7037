# @package _global_
task: Win at blackjack by choosing when to take another card.

env:
  type: llmrl.envs.registered:Registered
  id: Blackjack-v1
  step_limit: 25  # more cards than any hand can take
  kwargs: {natural: false, sab: true}  # for gymnasium.make

training:
  episodes: 5000
  eval_episodes: 2000  # one hand says little
