# @package _global_
# Three sizes of SmolLM2, in the four environments where Q-learning learns within 200 steps. It needs -m.
defaults:
  - llm_as_agent
  - _self_

# conf/preset/agent/llm_as_agent_local fits the run's length and Q-learning to each environment.
agent:
  decimals: 2
training:
  steps: 150
test_seeds: 3
control_seeds: 50
controls:
  q_learning:
    epsilon_start: 0.0  # with 0, it explores only by trying what it has not tried
    epsilon_end: 0.0

hydra:
  sweeper:
    params:  # conf/preset/models names the three models for llm=local; any other llm plays its own
      env: frozenlake,cliffwalking,cartpole,blackjack
