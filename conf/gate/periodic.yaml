# For many cheap cycles. They test nothing, and now and then their best variant is tested on fresh seeds.
type: llmrl.search.periodic:PeriodicGate
screen_seeds: 20  # the most seeds for one variant; in a policy search, its evaluation episodes
first_seeds: 4  # doubled for as long as the variant might be the best seen; screen_seeds drops none early
every: 2000  # episodes from one test to the next
looks: [16, 48]  # the numbers of fresh seeds after which a test may end
final_looks: [64, 256]  # the same for the last one before the final test, within a tenth of budget.episodes
alpha: 0.025  # the highest chance that a test accepts a variant that is no better
min_gain: 0.0  # the smallest worthwhile gain, in the objective's units
futility: 0.05  # stop early when the chance of being accepted at the last look is below this
