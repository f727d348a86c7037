# Random search: every variant draws each number and choice afresh, along its scale.
type: llmrl.proposers.controls:RandomSearch
