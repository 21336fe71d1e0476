"""A damaged database, a stale lock and a full disk each get a message that names the cure, and block nothing."""

import errno
import fcntl
import random
import resource
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import swarmlens


def test_no_damage_to_a_database_gives_a_traceback(ask):
    ask(out="sound", agents=2, rounds=1, crops="text", seeds="0-1")
    sound, chance, refused = Path("sound/swarmlens.db").read_bytes(), random.Random(0), 0
    damaged = [sound[: len(sound) // 2], sound[:-1_000]]
    for start in range(4_096, len(sound), 4_096):
        damaged.append(sound[:start] + bytes(4_096) + sound[start + 4_096 :])
        # The end of a page holds its values, which SQLite does not check.
        at = start + 4_096 - chance.randint(20, 200)
        damaged.append(sound[:at] + chance.randbytes(12) + sound[at + 12 :])
    actions = (
        lambda: swarmlens.load("study").text(),
        lambda: swarmlens.replay("study"),
        lambda: swarmlens.export("study", "study.zip"),
        lambda: ask(out="study", agents=2, rounds=1, crops="text", seeds="0-1", early_stop=[4, 5]),
    )
    for data in damaged:
        shutil.rmtree("study", ignore_errors=True)
        Path("study").mkdir()
        Path("study/swarmlens.db").write_bytes(data)
        for action in actions:
            try:
                action()
            except (swarmlens.InputError, swarmlens.CheckFailed) as error:
                refused += "is damaged" in str(error)
    assert refused > len(damaged)


@pytest.mark.filterwarnings("ignore")
def test_a_lock_left_by_another_host_is_named_with_its_cure(simulate, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "This file system has no locks.")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    Path("study").mkdir()
    Path("study/.lock").write_text("4242\nnode-17\n")
    with pytest.raises(swarmlens.InputError, match=r"If process 4242 on node-17 has ended, delete 'study/\.lock'"):
        simulate(out="study")
    Path("study/.lock").unlink()
    simulate(out="study")


@contextmanager
def files_up_to(size):
    """Meanwhile, writing past this size fails as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_file_that_could_not_be_finished_does_not_block_the_retry():
    with files_up_to(100), suppress(OSError):
        swarmlens.write_prompts("flag", "mine")
    assert all(path.stat().st_size < 100 for path in Path("mine").iterdir())
    assert sorted(swarmlens.write_prompts("flag", "mine")) == sorted(Path("mine").iterdir())


def test_a_label_sheet_that_could_not_be_finished_does_not_block_the_retry(simulate):
    simulate("treasure", out="study")
    with files_up_to(100), pytest.raises(swarmlens.InputError, match="cannot write"):
        swarmlens.write_sheet("study", "sheet.csv")
    assert [path.name for path in Path().iterdir()] == ["study"]
    swarmlens.write_sheet("study", "sheet.csv")
