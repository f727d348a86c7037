# The default: gate=race if budget.trainings is set, and else gate=sequential.
defaults:
  - sequential
