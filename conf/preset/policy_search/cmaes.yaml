# @package _global_
# CMA-ES with restarts, on normalised observations.
defaults:
  - /preset/no_proposer

proposer:
  type: llmrl.proposers.policies.samplers:PolicyCMAES
  population: null  # vectors in a generation; null grows with their size
  sigma: 1.0  # the first step size; at 1, a policy's outputs vary by about 1
  bias: ${oc.select:agent.bias,true}
  optimum: ${published.optimum}  # the search ends if every episode earns this

budget:
  cycles: 8000  # so that budget.episodes ends the search
