"""From overrides and YAML to a study's spec, and the sweeper: the only home of Hydra."""
