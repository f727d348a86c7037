# @package _global_
# Two short runs in each of two environments, to see that everything works. It needs -m.
defaults:
  - llm_as_agent
  - _self_

training:
  steps: 20
test_seeds: 2

hydra:
  sweeper:
    params:
      env: frozenlake,cartpole
