# No model: every variant is drawn by the race's own noise-aware sampler. It needs gate=race.
type: llmrl.proposers.controls:SamplerOnly
