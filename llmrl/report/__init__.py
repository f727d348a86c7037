"""Views of a study: the terminal, plots, MLflow and comparisons."""
