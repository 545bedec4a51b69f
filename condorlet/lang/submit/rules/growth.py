"""`retry_request_memory` and `retry_request_disk`: a larger request after an eviction for overuse.

They become job transforms that the schedd applies when the job is evicted, as in HTCondor 25.x:

- `TransformOnEvict` lists their names, `RequestDisk` and `RequestMemory`, with a space between.
- `TransformBody_<name>` is the transform, with the character 0x1E between its lines. The first is
  `REQUIREMENTS (VacateReasonCode==21 || VacateReasonCode == 34) && VacateReasonSubCode == 102`
  (104 for disk), or has `ON_EVICT_CHECK_<name>_REQUIREMENTS`. The rest depends on the commands; for memory:

| Commands | Attributes | Rest of the transform |
|---|---|---|
| One size; `_max` or `_increase` alone | | `SET RequestMemory 900` |
| One expression | | `EVALSET RequestMemory RequestMemory * 4` |
| A list | `RetryRequestMemory` | `EVALSET` of `RequestMemory` and `RetryRequestMemoryIndex` |
| `_increase` and `_max` | `NextRequestMemory`, `MaxRequestMemory` | `EVALSET` to the smaller one |

A job whose first request is an expression gets no transform. If the transform raises the request,
the job goes back to idle. If not, the steps have run out and the job is held.

`on_evict_checks` names the user's own transforms, each written in `transform_body_<name>`. They come first.
"""

import re
from itertools import pairwise

from condorlet.classad import ClassAd, Expr, as_number, parse, references, unparse
from condorlet.lang.codes import Overuse
from condorlet.lang.submit.ad_builder import NOTE, AdBuilder, Item
from condorlet.lang.submit.settings import KIB, MIB, Setting

_LINE_BREAK = "\x1e"
_RESOURCES = {"RequestDisk": (KIB, Overuse.DISK), "RequestMemory": (MIB, Overuse.MEMORY)}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[(\[{}\]),]')


def from_commands(job: AdBuilder) -> None:
    for request, (unit, _) in _RESOURCES.items():
        if job.has(f"{NOTE}steps of {request}"):
            continue
        retry = _retry_command(request)
        listed, increase, ceiling = job.setting(retry), None, None
        if request == "RequestMemory":  # HTCondor has these two for memory alone
            increase, ceiling = job.setting(f"{retry}_increase"), job.setting(f"{retry}_max")
        if (asked := listed or increase or ceiling) and not job.test(request, _is_number):
            job.warn(
                asked, f"{asked.name} is ignored, as in HTCondor, because the first request is no plain size."
            )
        elif listed or job.has(f"TransformBody_{request}"):
            for ignored in filter(None, (increase, ceiling)):
                job.warn(ignored, f"{ignored.name} is ignored, because the sizes are listed.")
            if listed:
                _through_steps(job, request, _entries(listed))
        elif increase and ceiling:
            job.set(f"Next{request}", _increased(request, unit, increase), increase)
            job.set(f"Max{request}", job.size(ceiling, unit), ceiling)
            _transform(job, request, increase, f"EVALSET {request} MIN({{Next{request}, Max{request}}})")
        elif increase:
            size = _increased_once(job, request, unit, increase)
            _transform(job, request, increase, _assignment(request, size))
        elif ceiling:
            _transform(job, request, ceiling, _assignment(request, job.size(ceiling, unit)))


def from_request(job: AdBuilder, request: str, setting: Setting) -> Setting:
    """Take the later sizes of `request_memory = 1G, 4G` as steps, and return the first."""
    first, *steps = _entries(setting)
    if steps and first.quantity(_RESOURCES[request][0]) is None:
        raise setting.error("a list must start with a plain size", "Write sizes such as: 1GB, 4GB")
    if steps and steps[0].text:
        job.set(f"{NOTE}steps of {request}", True, None)
        _through_steps(job, request, steps)
    return first


def own_transforms(job: AdBuilder) -> None:
    if not (checks := job.setting("on_evict_checks")):
        return
    tags = []
    for tag in checks.words():
        body = job.setting(f"transform_body_{tag.lower()}") or job.setting(f"transformbody_{tag.lower()}")
        if body is None:
            job.warn(checks, f"{checks.name} names {tag}, but there is no transform_body_{tag}.")
            continue
        lines = (line for each in body.text.split("\n") if (line := each.strip()) and line[0] != "#")
        job.set(f"TransformBody_{tag}", _LINE_BREAK.join(lines), body)
        tags.append(tag)
    job.set(f"{NOTE}own transforms", " ".join(tags), checks)


def transform_names(job: AdBuilder) -> None:
    own = job.string(f"{NOTE}own transforms")
    tags, cause = own.split(), job.cause(f"{NOTE}own transforms")
    for request in _RESOURCES:
        body, is_own = f"TransformBody_{request}", request.lower() in own.lower().split()
        if job.has(body) and not is_own and not job.setting(f"my.{body.lower()}"):
            tags, cause = [*tags, request], job.cause(body)
    if cause:
        job.imply("TransformOnEvict", " ".join(tags), cause)


def _retry_command(request: str) -> str:
    return "retry_request_" + request.removeprefix("Request").lower()


def _transform(job: AdBuilder, request: str, because: Setting, *lines: str) -> None:
    _, subcode = _RESOURCES[request]
    overuse = f"(VacateReasonCode==21 || VacateReasonCode == 34) && VacateReasonSubCode == {subcode}"
    when = job.config.get(f"ON_EVICT_CHECK_{request}_REQUIREMENTS") or overuse
    job.imply(f"TransformBody_{request}", _LINE_BREAK.join([f"REQUIREMENTS {when}", *lines]), because)


def _entries(setting: Setting) -> list[Setting]:
    """The parts between commas that are outside any brackets."""
    depth, cuts = 0, [-1]
    for token in _TOKEN.finditer(setting.text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and depth == 0:
            cuts.append(token.start())
    cuts.append(len(setting.text))
    return [setting._replace(text=setting.text[start + 1 : end].strip()) for start, end in pairwise(cuts)]


def _through_steps(job: AdBuilder, request: str, steps: list[Setting]) -> None:
    unit, _ = _RESOURCES[request]
    sizes = [job.size(step, unit) for step in steps]
    if len(sizes) == 1:
        _transform(job, request, steps[0], _assignment(request, sizes[0]))
        return
    for step, (before, after) in zip(steps[1:], pairwise(sizes), strict=True):
        if isinstance(before, int) and isinstance(after, int) and after <= before:
            raise step.error("each size must be larger than the one before it")
    listing, index = f"Retry{request}", f"Retry{request}Index"
    job.set(listing, parse("{" + ", ".join(map(unparse, sizes)) + "}"), steps[0])
    _transform(
        job,
        request,
        steps[0],
        f"EVALSET {request} {listing}[{index}?:0]",
        f"EVALSET {index} MIN({{size({listing})-1, ({index}?:0)+1}})",
    )


def _increased(request: str, unit: int, increase: Setting) -> Expr:
    amount = increase.size(unit)
    if type(amount) is int and amount > 0:
        return parse(f"{request} + {amount}")
    if isinstance(amount, Expr) and request.lower() in references(amount).my:
        return amount
    raise increase.error(f"must be a size above zero, or an expression such as {request} * 2")


def _increased_once(job: AdBuilder, request: str, unit: int, increase: Setting) -> int:
    size = as_number(_increased(request, unit, increase).evaluate(ClassAd({request: job.evaluate(request)})))
    if size is None or not abs(size) < 2**63:
        raise increase.error(
            f"cannot be worked out from {request} while the file is read",
            f"Give it a ceiling with {increase.name.lower().replace('_increase', '_max')}.",
        )
    return int(size)


def _is_number(amount: Item | None) -> bool:
    return isinstance(amount, (int, float))


def _assignment(request: str, size: Item) -> str:
    return f"{'EVALSET' if isinstance(size, Expr) else 'SET'} {request} {unparse(size)}"
