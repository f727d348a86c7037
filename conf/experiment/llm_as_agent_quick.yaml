# @package _global_
# Three models in two environments, with two short runs each, to see that everything works. It needs -m.
defaults:
  - llm_as_agent
  - _self_

training:
  steps: 20
test_seeds: 2

hydra:
  sweeper:
    params:  # conf/preset/models names three models for llm=local and llm=openai; any other llm plays its own
      env: frozenlake,cartpole
