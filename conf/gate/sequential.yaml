# Compares the variants on shared seeds, then tests the best of them on fresh seeds: see docs/statistics.md.
type: llmrl.search.gate:SequentialGate
screen_seeds: 8  # the shared seeds on which the variants are first compared
first_seeds: null  # a variant that clearly loses on this many is dropped early; null drops none
looks: [8, 16, 32, 64]  # the numbers of fresh seeds after which the test may end
alpha: 0.025  # the highest chance that a cycle accepts a variant that is no better
min_gain: 0.0  # the smallest worthwhile gain, in the objective's units
futility: 0.05  # stop early when the chance of being accepted at the last look is below this
