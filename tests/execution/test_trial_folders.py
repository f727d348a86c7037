from llmrl.execution.trial_folders import DiskLimit, files_in


def test_many_small_files_are_bounded_too(tmp_path):
    folders = [tmp_path / "candidate" / seed for seed in "123"]
    for folder in folders:
        folder.mkdir(parents=True)
        for name in ("stdout.txt", *(f"frame{number}.png" for number in range(9))):
            (folder / name).write_bytes(bytes(80_000))
    assert DiskLimit(tmp_path, 1).enforce(kept=folders[:1], last=[]) == 2 * 9 * 80_000
    assert [len(files_in(folder)) for folder in folders] == [10, 1, 1]
