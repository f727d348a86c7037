# CMA-ES over every number and choice.
type: llmrl.proposers.cmaes:CMAES
population: 6  # variants in a generation, rounded up to whole cycles
sigma: 0.3  # the first step size, as a share of each knob's scale
start: centre  # of every knob's scale; or baseline, to refine settings that are already good
