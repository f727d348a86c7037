# Variants that differ only in their training seed. Whatever is accepted has fooled the gate.
type: llmrl.proposers.controls:Placebo
