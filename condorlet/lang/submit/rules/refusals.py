"""Rules that refuse a job which asks for what condorlet lacks, unless that cannot change its result."""

from condorlet.classad import ClassAd, ParseError
from condorlet.errors import InputError
from condorlet.lang.config.unsupported import (
    BY_ATTRIBUTE,
    Concern,
    MissingFeature,
)
from condorlet.lang.macros import TRUTH_WORDS
from condorlet.lang.submit.ad_builder import AdBuilder, Omission
from condorlet.lang.submit.settings import Setting, parse_item


def check_command(job: AdBuilder, setting: Setting, feature: MissingFeature) -> None:
    """Refuse a submit command or a `+Attribute` if its value asks for the unsupported feature."""
    try:
        is_asked = feature.is_asked_by(TRUTH_WORDS.get(setting.text.lower(), parse_item(setting.text)))
    except ParseError:
        is_asked = True
    if is_asked:
        refuse(job, setting, feature)


def refuse(job: AdBuilder, setting: Setting, feature: MissingFeature) -> None:
    """Raise for an unsupported feature, unless this job may go without it."""
    submission = job.submission
    if submission.checked or (submission.scripted and feature.concern is Concern.PROGRAM):
        submission.omissions.setdefault((setting.place, feature), Omission(setting, feature))
    else:
        raise setting.error(feature.cause, feature.fix)


def refuse_attributes(values: ClassAd) -> None:
    """Raises InputError for an edit that would ask for what condorlet lacks."""
    for name, item in values.items():
        if (feature := BY_ATTRIBUTE.get(name.lower())) and feature.is_asked_by(item):
            raise InputError(None, f"{name} cannot be set: {feature.cause}.")
