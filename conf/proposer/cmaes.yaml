# CMA-ES over every number and choice.
type: llmrl.proposers.cmaes:CMAES
population: 6  # variants in a generation, rounded up to whole cycles
sigma: 0.3  # the first step size, as a share of each hyperparameter's scale
start: centre  # centre starts in the middle of every range; baseline refines settings that are already good
