# @package _global_
# The three sizes of SmolLM2 in all six environments, at a size that a CPU can finish. It needs -m.
defaults:
  - llm_as_agent
  - _self_

agent:
  decimals: 2
training:
  steps: 40
test_seeds: 3

hydra:
  sweeper:
    params:
      llm.model: HuggingFaceTB/SmolLM2-135M-Instruct,HuggingFaceTB/SmolLM2-360M-Instruct,HuggingFaceTB/SmolLM2-1.7B-Instruct
      env: frozenlake,cliffwalking,cartpole,mountaincar,blackjack,acrobot
      env.step_limit: 20  # so that every run has an early episode and a late one
