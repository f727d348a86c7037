"""Telling the developer's own keys among the variables."""

from llmrl.keys.patterns import secrecy


def is_secret_name(name):
    """Whether this name suggests a key, whatever its value."""
    ending = name.lower().endswith(("key", "token"))
    return secrecy(name) == "yes" or (secrecy(name) == "maybe" and ending)
