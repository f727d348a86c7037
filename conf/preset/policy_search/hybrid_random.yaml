# @package _global_
# The hybrid with random advice: the control that shows what the model adds.
defaults:
  - /preset/no_proposer

proposer:
  type: llmrl.proposers.policies.samplers:RandomPolicyHybrid
  population: null  # vectors in a generation; null grows with their size
  sigma: 1.0  # the first step size; at 1, a policy's outputs vary by about 1
  bias: ${oc.select:agent.bias,true}
  optimum: ${published.optimum}  # the search ends if every episode earns this
  every: 3000  # episodes from one piece of advice to the next

budget:
  cycles: 8000  # so that budget.episodes ends the search
