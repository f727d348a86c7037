"""The runs from before a study: see docs/earlier-runs.md."""
