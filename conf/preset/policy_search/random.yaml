# @package _global_
# Every vector is drawn at random.
defaults:
  - /preset/no_proposer

proposer:
  type: llmrl.proposers.policies.samplers:RandomPolicies

budget:
  cycles: 8000  # so that budget.episodes ends the search
