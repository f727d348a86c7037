# Optuna's tree-structured Parzen estimator, over every number and choice.
type: llmrl.proposers.tpe:TPE
startup: 3  # variants drawn at random before the estimator takes over
