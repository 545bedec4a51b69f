"""Rules for what a job asks of a slot: cores, memory, disk, GPUs and custom resources."""

import re

from condorlet.classad import UNDEFINED, parse, references
from condorlet.lang.submit.ad_builder import AdBuilder, Rule
from condorlet.lang.submit.rules import growth
from condorlet.lang.submit.rules.policy import operand
from condorlet.lang.submit.settings import MIB, Setting

# The attribute that each command sets, and the test of a GPU's property that it stands for.
_GPU_LIMITS = {
    "gpus_minimum_capability": ("GPUsMinCapability", "Capability", ">="),
    "gpus_maximum_capability": ("GPUsMaxCapability", "Capability", "<="),
    "gpus_minimum_memory": ("GPUsMinMemory", "GlobalMemoryMb", ">="),
    "gpus_minimum_runtime": ("GPUsMinRuntime", "MaxSupportedVersion", ">="),
}
_VERSION = re.compile(r"([0-9]{1,6})(?:\.([0-9]{1,2}))?")


def request(resource: str, attribute: str, unit: int = 0) -> Rule:
    """The rule for `request_<resource>`. Those with a `unit` take sizes such as 2GB."""
    command = f"request_{resource}"

    def rule(job: AdBuilder) -> None:
        setting = job.setting(command) or _default(job, attribute)
        if not setting:
            return
        if unit and "," in setting.text:
            setting = growth.from_request(job, attribute, setting)
        amount = job.size(setting, unit) if unit else job.amount(setting, setting.expression())
        if unit and job.submission.missing_units and setting.text.isdigit() and not setting.is_knob:
            _insist_on_units(job, setting, unit)
        if amount is not UNDEFINED:
            job.set(attribute, amount, setting)

    return rule


def _default(job: AdBuilder, attribute: str) -> Setting | None:
    return job.submission.site_attributes.get(attribute.lower()) or job.knob(
        f"JOB_DEFAULT_{attribute.upper()}"
    )


def _insist_on_units(job: AdBuilder, setting: Setting, unit: int) -> None:
    fix = f"Write {setting.text}{'MB' if unit == MIB else 'KB'}, if that is what you mean."
    if job.submission.missing_units == "error":
        raise setting.error("has no units, which SUBMIT_REQUEST_MISSING_UNITS forbids", fix)
    job.warn(setting, f"{setting.name} has no units. {fix}")


def custom_request(name: str) -> Rule:
    command, attribute = name.lower(), "Request" + name[len("request_") :]

    resource = name[len("request_") :]
    meant = _misspelt(resource.lower())

    def rule(job: AdBuilder) -> None:
        if not (setting := job.setting(command)):
            return
        if meant and not job.config.raw(f"MACHINE_RESOURCE_{resource}"):
            hint = f"Did you mean request_{meant}?"
            job.set(attribute, setting.expression(hint), setting)
            job.warn(setting, f"{setting.name} asks for a custom resource called {resource}. {hint}")
        else:
            job.set(attribute, setting.expression(), setting)

    return rule


def _misspelt(resource: str) -> str | None:
    """The standard resource whose name is one typo away from this one."""
    if resource[1:] == "pus":  # TPUs, NPUs and their kin are real
        return None
    return next(
        (name for name in ("memory", "cpus", "disk", "gpus") if _is_one_typo_away(resource, name)), None
    )


def _is_one_typo_away(a: str, b: str) -> bool:
    """Whether a letter is wrong, missing or added, or two neighbours are swapped."""
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    return a[1:] in (b[1:], b) or a == b[1:] or a[1::-1] + a[2:] == b


def gpu_properties(job: AdBuilder) -> None:
    if cuda := job.setting("cuda_version"):
        major, minor = _version(cuda)
        job.set("CUDAVersion", major if major >= 1000 else major * 1000 + minor, cuda)
    if not (job.setting("request_gpus") and job.has("RequestGPUs")):
        return
    cause = own = job.setting("require_gpus")
    tests = []
    tested = references(own.expression()).my if own else frozenset()
    for command, (attribute, gpu_property, comparison) in _GPU_LIMITS.items():
        if not (setting := job.setting(command)):
            continue
        if command == "gpus_minimum_runtime":
            major, minor = _version(setting)
            job.set(attribute, major if major >= 1000 else major * 1000 + minor * 10, setting)
        else:
            job.set(attribute, setting.size(MIB) if "memory" in command else setting.expression(), setting)
        if gpu_property.lower() not in tested:
            tests.append(f"{gpu_property} {comparison} {attribute}")
            cause = cause or setting
    if tests:
        both = [operand(own.expression(), "&&"), *tests] if own else tests
        job.imply("RequireGPUs", parse(" && ".join(both)), cause)
    elif own:
        job.set("RequireGPUs", own.expression(), own)


def _version(setting: Setting) -> tuple[int, int]:
    if version := _VERSION.fullmatch(setting.text):
        return int(version[1]), int(version[2] or 0)
    raise setting.error("must be a version such as 11.2")
