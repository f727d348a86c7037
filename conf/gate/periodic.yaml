# For many cheap cycles: they only screen, and their best is confirmed now and then.
type: llmrl.search.periodic:PeriodicGate
screen_seeds: 20  # a full screen; in a policy search, the evaluation episodes of a vector
first_seeds: 4  # doubled for as long as the variant might be the best seen
every: 2000  # episodes from one confirmation to the next
looks: [16, 48]  # the numbers of fresh seeds at which a confirmation tests its nominee
final_looks: [64, 256]  # the same before the sealed test, within a tenth of budget.episodes
alpha: 0.025  # the most often that a confirmation may accept a variant that is no better
min_gain: 0.0  # the smallest worthwhile gain, in the objective's units
futility: 0.05  # stop early when the chance of being accepted at the last look is below this
