# For agent=script, which makes its own environment.
type: llmrl.envs.absent:Absent
