"""The reports of studies in which a model is the agent."""
