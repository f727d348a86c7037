# @package _global_
# No training: the candidate is a policy's vector, and a trial is one episode.
# conf/preset/policy_search holds the form that each sampler takes here.
defaults:
  - /preset/no_guardrails
  - override /env: cartpole
  - override /agent: policy
  - override /rewards: native
  - override /proposer: policy_search
  - override /gate: periodic

published:
  rules: true
variants: 1
tune: [agent.params]
training:
  episodes: 0
  eval_episodes: 1
  threshold: null
guardrails: {}
test_seeds: 200
ablation_seeds: 0
budget:
  cycles: 400
  episodes: 8000
