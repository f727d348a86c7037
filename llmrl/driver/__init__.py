"""From a spec to a finished study, with no Hydra: `running.run_folder` is the way in.

This is where the search, the executor and the views are joined, for new and resumed studies alike.
"""
