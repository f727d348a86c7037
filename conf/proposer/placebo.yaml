# Variants that change nothing but their training seed, so any that is accepted is a false positive.
type: llmrl.proposers.controls:Placebo
