"""Rules that refuse a job which asks for what condorlet lacks, unless that cannot change its result."""

from condorlet.classad import ClassAd, ParseError
from condorlet.errors import InputError
from condorlet.lang.config.lacking import BY_ATTRIBUTE, CONTAINER_KNOB, CONTAINERS, Concern, Lack
from condorlet.lang.submit.draft import Draft, Omission
from condorlet.lang.submit.settings import Setting, parse_item

_TRUTH = {"yes": True, "y": True, "t": True, "no": False, "n": False, "f": False}


def check_command(job: Draft, setting: Setting, lack: Lack) -> None:
    """For a submit command or a `+Attribute`, with whatever value."""
    try:
        is_asked = lack.is_asked_by(_TRUTH.get(setting.text.lower(), parse_item(setting.text)))
    except ParseError:
        is_asked = True
    if is_asked:
        refuse(job, setting, lack)


def refuse(job: Draft, setting: Setting, lack: Lack) -> None:
    """Returns if the job may go without the feature."""
    submission = job.submission
    if submission.checked or (submission.scripted and lack.concern is Concern.PROGRAM):
        submission.omissions.setdefault((setting.place, lack), Omission(setting, lack))
    elif not (lack is CONTAINERS and job.config.boolean(CONTAINER_KNOB, False)):
        raise setting.error(lack.cause, lack.fix)


def refuse_attributes(values: ClassAd) -> None:
    """Raises InputError for an edit that would ask for what condorlet lacks."""
    for name, item in values.items():
        if (lack := BY_ATTRIBUTE.get(name.lower())) and lack.is_asked_by(item):
            raise InputError(None, f"{name} cannot be set: {lack.cause}.")
