# Screens on shared seeds, then tests the nominee on fresh ones in a few looks: see docs/statistics.md.
type: llmrl.search.gate:SequentialGate
screen_seeds: 8  # on which the variants compete to be the nominee
first_seeds: null  # a variant that clearly loses on this many leaves the screen; null drops none
looks: [8, 16, 32, 64]  # the numbers of fresh seeds at which the nominee is tested
alpha: 0.025  # the most often that a cycle may accept a variant that is no better
min_gain: 0.0  # the smallest worthwhile gain, in the objective's units
futility: 0.05  # stop early when the chance of being accepted at the last look is below this
