"""`llmrl resume`: finishing a study or a sweep."""

from llmrl.cli.arguments import folders_and_overrides
from llmrl.config.resume import resume_folder
from llmrl.core.errors import BadInput


def resume(words: list[str]) -> None:
    folders, overrides = folders_and_overrides(words, "resume")
    if len(folders) > 1:
        raise BadInput("resume takes one folder.\nGive a sweep's folder to resume all its studies.")
    resume_folder(folders[0], overrides)
