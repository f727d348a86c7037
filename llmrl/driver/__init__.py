"""The process that runs a study: building it from its spec, its plan, and its views."""
