# @package _global_
# For few, slow trainings. Each variant trains on one seed, the leaders get more, and only the best is tested: see docs/statistics.md.
gate:
  type: llmrl.search.race.gate:RaceGate
  early_stopping: true  # stop a training whose learning curve is clearly behind
  model_cycles: null  # the most times that the model is asked, while the sampler proposes the rest; null is 4, or 12 if it writes code
  workers: null  # trainings at once; null is the launcher's, up to 8 or a quarter of the budget
  test_seeds: ${test_seeds}  # set test_seeds itself; null lets the budget size the final test

test_seeds: null
ablation_seeds: null
budget:
  cycles: 1000
