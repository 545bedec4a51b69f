"""A job's story: its attempts, and every event with its cause.

model    what a story is made of
telling  makes one from the schedd's record of the job
text     lays one out for people
"""

from condorlet.model.story.model import Attempt, Cause, Event, Status, Story, Usage
from condorlet.model.story.telling import STATUSES, tell

__all__ = ["STATUSES", "Attempt", "Cause", "Event", "Status", "Story", "Usage", "tell"]
