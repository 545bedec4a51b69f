"""A job's story: its attempts, and every event with its cause.

`telling` makes a `story` of its `parts`, from the schedd's record of the job. Nothing here does I/O.
"""

from condorlet.model.story.parts import Attempt, Cause, Event, Status, Usage
from condorlet.model.story.story import Story
from condorlet.model.story.telling import STATUSES, tell

__all__ = ["STATUSES", "Attempt", "Cause", "Event", "Status", "Story", "Usage", "tell"]
