# @package _global_
# Hydra merges maps, so the environment's guardrails are dropped before an experiment sets its own.
guardrails: null
