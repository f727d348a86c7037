# No search: train the baseline and test it.
type: llmrl.proposers.controls:NoSearch
