"""Running model-written code in a confined process."""
