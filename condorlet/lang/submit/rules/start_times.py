"""Rules for a job that is to start at a set time: `deferral_time` and the `cron_*` commands."""

from collections.abc import Iterator

from condorlet.classad import Expr
from condorlet.lang import cron
from condorlet.lang.codes import Universe
from condorlet.lang.submit.ad_builder import AdBuilder, Item
from condorlet.lang.submit.settings import Setting

_DEFERRING = ("DeferralTime", *(field.attribute for field in cron.FIELDS))
_IN_TIME = (
    "(((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
    " && (time() < (DeferralTime + DeferralWindow)))"
)
_NO_DATES = (
    "Write the seconds since 1970, as `date -d TIME +%s` prints them, or QDate + 3600 for an hour from now."
)


def from_commands(job: AdBuilder) -> None:
    """As in HTCondor, a job that has only `+DeferralTime` or `+CronHour` gets no window and no prep time."""
    if cause := job.setting("deferral_time"):
        if job.get("JobUniverse") == Universe.SCHEDULER:
            raise cause.error("a scheduler universe job cannot be deferred", "Write: universe = local")
        job.set("DeferralTime", _seconds(cause, _NO_DATES), cause)
    for field in cron.FIELDS:
        if setting := job.setting(field.command):
            job.set(field.attribute, setting.text, setting)
            _check_field(job, field, setting)
            cause = cause or setting
    if not cause:
        return
    if job.get("JobUniverse") == Universe.SCHEDULER:
        job.warn(
            cause,
            "as in HTCondor, a scheduler universe job with a schedule never starts. Write: universe = local",
        )
    for name, attribute, default in (("window", "DeferralWindow", 0), ("prep_time", "DeferralPrepTime", 300)):
        if setting := job.setting(f"cron_{name}") or job.setting(f"deferral_{name}"):
            job.set(attribute, _seconds(setting), setting)
        else:
            job.imply(attribute, default, cause)


def interval(job: AdBuilder) -> None:
    if _cause(job) and not job.setting("my.requirements") and (knob := job.knob("SCHEDD_INTERVAL", "300")):
        job.set("ScheddInterval", knob.expression(), knob)


def clauses(job: AdBuilder, _: set[str]) -> Iterator[tuple[str, Setting]]:
    """What Requirements gain: the job is matched only shortly before its time, and never after its window."""
    if cause := _cause(job):
        if job.get("JobUniverse") != Universe.LOCAL:
            yield "TARGET.HasJobDeferral", cause
        yield _IN_TIME, cause


def _cause(job: AdBuilder) -> Setting | None:
    return next(filter(None, (job.cause(name) for name in _DEFERRING if job.has(name))), None)


def _seconds(setting: Setting, fix: str = "Write the seconds with no unit, such as 3600.") -> Item:
    item = setting.expression(fix)
    if not isinstance(item, Expr) and (type(item) is not int or item < 0):
        raise setting.error("must be a whole number of seconds from 0 up, or an expression", fix)
    return item


def _check_field(job: AdBuilder, field: cron.Field, setting: Setting) -> None:
    """HTCondor's submit takes any text, so these are only warnings."""
    text = setting.text
    try:
        numbers = cron.values(field, text)
    except cron.BadSchedule:
        job.warn(setting, f"{setting.name} names no time, so the job will be held. Write *, 5, 1-4 or */10.")
        return
    if text.isdigit() and len(numbers) > 1:
        limits = f"{field.least} to {field.most}"
        job.warn(setting, f"{setting.name} is not from {limits}, so as in HTCondor it stands for them all.")
