# @package _global_
# Explores on one seed, races the leaders and proves only the finalist: see docs/statistics.md.
gate:
  type: llmrl.search.race.gate:RaceGate
  early_stopping: true  # of a variant whose curve is clearly behind
  model_cycles: null  # the most questions to a model, and the sampler fills the rest; null is 4, or 12 if it writes code
  workers: null  # trainings at once; null is the launcher's, up to 8 or a quarter of the budget
  test_seeds: ${test_seeds}  # set test_seeds itself; null lets the budget size the test

test_seeds: null
ablation_seeds: null
budget:
  cycles: 1000
