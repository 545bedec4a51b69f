"""The notes of a submit event end only where the log's lines do."""

import pytest

from condorlet.model.userlog.event_ads import event_ad
from condorlet.model.userlog.reader import Event


@pytest.mark.parametrize("note", ["a\u2028b", "a\x85b", "a\fb", "\u00a0a\u3000"])
def test_a_note_keeps_its_unusual_spaces(note):
    text = f"000 (001.000.000) 2026-01-02 03:04:05 Job submitted from host: <h>\n    {note}\n    mine\n"
    ad, _ = event_ad(Event(0, 1, 0, 0, text), 2026)
    assert (ad["LogNotes"], ad["UserNotes"]) == (note, "mine")
