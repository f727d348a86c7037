# @package _global_
# Three hosted models, six environments and ten runs. It needs -m, and `llmrl check` prices it.
defaults:
  - llm_as_agent
  - _self_
  - override /llm: openai

hydra:
  sweeper:
    params:
      # In place of gpt-4o-mini, gpt-4o and o1-mini. llm.model=A,B on the command line replaces them.
      llm.model: gpt-5.4-nano,gpt-5.4,gpt-5.4-mini
      env: frozenlake,cliffwalking,cartpole,mountaincar,blackjack,acrobot
