# @package _global_
# The model is the agent, and sees only numbers. Nothing is tuned. See docs/llm-as-agent.md.
defaults:
  - /preset/no_guardrails
  - /agent@controls.random: random
  - /agent@controls.q_learning: q_learning
  - _self_
  - override /env: frozenlake
  - override /agent: llm
  - override /rewards: native
  - override /proposer: none

training:
  steps: 400  # in a run, over however many episodes they make
  threshold: null
test_seeds: 10  # runs, each on a seed of its own
control_seeds: null  # the controls cost no calls, so they may play more runs than the model: up to 1,000 in all
in_flight: 10  # the most requests at once, over a whole sweep

controls:  # they play the same seeds and steps as the model
  q_learning:  # set for a few hundred steps; null leaves it out
    learning_rate: 0.5
    discount: 0.95
    epsilon_start: 0.1
    epsilon_end: 0.05
    replay: 8

guardrails: {}
ablation_seeds: 0
budget:  # in a sweep, these are caps on all its studies together
  cycles: 0
