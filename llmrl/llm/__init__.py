"""One interface to language models, with one tape and one repair loop."""
