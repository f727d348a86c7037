"""The command line, the config and the sweeper: the only home of Hydra and OmegaConf."""
