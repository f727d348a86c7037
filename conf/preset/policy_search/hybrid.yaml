# @package _global_
# The model writes a policy from the task's description, and CMA-ES refines it if it beats its own.
defaults:
  - /preset/no_proposer

proposer:
  type: llmrl.proposers.policies.samplers:PolicyHybrid
  population: null  # vectors in a generation; null grows with their size
  sigma: 1.0  # the first step size; at 1, a policy's outputs vary by about 1
  bias: ${oc.select:agent.bias,true}
  optimum: ${published.optimum}  # the search ends if every episode earns this
  every: 3000  # episodes from one piece of advice to the next
  best: 0  # the best vectors that the prompt shows; a small model only copies them
  description: ${published.description}  # of the task

budget:
  cycles: 8000  # so that budget.episodes ends the search
