# The gate is the acceptance test. This default is gate=race if budget.trainings is set, and otherwise gate=sequential.
defaults:
  - sequential
