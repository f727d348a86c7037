# @package _global_
# One agent trains on in segments, and between them the model patches its reward's constants.
# conf/preset/rewards and conf/preset/agent hold what depends on those two choices.
defaults:
  - override /env: warehouse
  - override /agent: td3_bc
  - override /rewards: hprs
  - override /gate: fork

segments:
  enabled: true
variants: 1
tune: [rewards.*]
patch:
  changes: 2
  max_change: 0.4
  explained: true
training:
  steps: 10000
  eval_episodes: 200
objective:
  metric: success_rate
test_seeds: 5
ablation_seeds: 0
budget:
  cycles: 9  # a patch follows each of ten segments but the last
