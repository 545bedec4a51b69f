"""The copy of a spooled job's user log gets each event once, whoever adds to it."""

from condorlet.client.spooling.logs import LogCopy, SpooledLog

LOG = SpooledLog(1, "ab")
HELD, RELEASED = b"012 (001.000.000) now held\n...\n", b"013 (001.000.000) now released\n...\n"


def test_events_that_read_alike_are_each_kept_by_two_commands_at_once(tmp_path):
    one, other = LogCopy(str(path := tmp_path / "log")), LogCopy(str(path))
    one.add(LOG, HELD + RELEASED)
    other.add(LOG, HELD + RELEASED + HELD)
    one.add(LOG, HELD + RELEASED)
    other.add(LOG, RELEASED)
    assert path.read_bytes() == (HELD + RELEASED) * 2


def test_an_event_that_a_killed_command_left_half_written_is_finished(tmp_path):
    (path := tmp_path / "log").write_bytes(HELD + RELEASED[:9])
    LogCopy(str(path)).add(LOG, HELD + RELEASED)
    assert path.read_bytes() == HELD + RELEASED
