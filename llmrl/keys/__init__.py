"""Recognising keys, and keeping them out of all that is saved or shown.

A key is found by the name of its variable, flag or setting (`PGPASSWORD`, `--hf-token`), by its
place in a URL, by its form (`sk-...`, `hf_...`, a JWT, a PEM key), or by its file (`.env`,
`.netrc`, `credentials*`, `*_key.txt`). It is replaced by `[redacted]`, or by stars in event files,
pickles and saved models, which still load.

`{env:NAME}` works in `agent.command`, `agent.evaluate`, `agent.variables`, `env.kwargs` and
`agent.kwargs`. A key that is typed there is saved as `{env:NAME}`, and `llmrl resume` says which
variable to export. A key in `task` or `notes` is masked or refused, and in any other setting it is
refused. A password in `tracking.uri` is not stored, so give the URI again to `resume` and `sync`.
On a Ray cluster that is already running, set the variables on the nodes too.

A password of under 6 characters, or of under 8 that are all letters or all digits, is masked only
in a URL or beside its name. A default such as `postgres` is masked only in a URL. In a binary file,
a plain word is masked only as a whole string.
"""
