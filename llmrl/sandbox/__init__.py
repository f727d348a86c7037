"""Running model-written code in a confined process.

With `agent=code` or `rewards=code`, each training's code gets a new process that never holds the
environment, the score or a key. The kernel refuses it sockets, writing to files, new processes,
threads and signals. With Landlock it can read the standard library and numpy. With seccomp alone it
can open no file, and has only common modules. The study records which was in force.

The process that trained is killed before the evaluation. With up to 20,000 discrete observations,
`best_action` has been asked about each by then. Otherwise each episode gets a new process, which is
told no reward. An agent's `seed` is a hash of the training's, and also seeds `random` and
`numpy.random`. Each step is a round trip between processes, so a tabular agent can take several
times as long as it would unconfined.

A failure's kind is `forbidden`, `timeout`, `memory`, `output`, `not_finite`, `illegal_action`,
`exception`, `exit`, `crash` or `protocol`. The model reads its message.
"""
