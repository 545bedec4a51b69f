"""condor_qedit: change the attributes of jobs in the queue, all of them or none."""

import re
from collections.abc import Iterator, Sequence

from condorlet.classad import ClassAd, ParseError, parse
from condorlet.client.client import Client
from condorlet.client.requests import job_id, job_query, selection
from condorlet.commands.options.ad_file import read_ad
from condorlet.commands.options.constraints import all_of, any_of, equals
from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool
from condorlet.errors import CondorletError, InputError
from condorlet.proto.schedd_pb2 import Selection
from condorlet.runtime.rpc.errors import Refused

USAGE = Usage(
    "condor_qedit",
    "[options] [<cluster> | <cluster>.<proc> | <owner>]... [<name> <value> | <name>=<value>]...",
    [
        Flag("c|onstraint", "<expression>", "Only the jobs for which this is true"),
        Flag("j|obids", "<id,...>", "These jobs and clusters"),
        Flag("o|wner", "<owner>", "Only this owner's jobs"),
        Flag("e|dits", "<file>", "Set the attributes of the ad in this file", options="<form>"),
        Flag("dry|-run", "", "Only count the jobs"),
        NAME_FLAG,
        POOL_FLAG,
        Flag("f|orward", "", "Accepted; an edit always reaches a running job's policy"),
        debug_flag(),
    ],
)

_NOTHING_SET = "No attributes were set."


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv, is_word=lambda _, so_far: _awaits_value(so_far))
    ids, owners, edits = _split(arguments)
    if not (ids or owners or "constraint" in arguments):
        raise USAGE.error("name the jobs to edit: ids, an owner or -constraint")
    values = _values(edits, arguments.values("edits"))
    terms = arguments.values("constraint")
    if owners:
        terms.append(any_of(equals("Owner", owner) for owner in owners))
    chosen, constraint = selection(ids), all_of(terms)

    client = named_pool(arguments)
    if "dry-run" in arguments:
        count = sum(1 for _ in client.query(job_query(["ProcId"], chosen, constraint)))
    else:
        try:
            count = _edit(client, values, chosen, constraint)
        except Refused as refusal:
            raise CondorletError(f"{refusal}\nTransaction failed.  {_NOTHING_SET}") from None
    if not count:
        whom = " and ".join(filter(None, [" ".join(ids), constraint]))
        raise CondorletError(
            f'Failed to set attribute "{next(iter(values))}": no job in the queue matches {whom}.\n'
            f"Queue transaction failed.  {_NOTHING_SET}"
        )
    for name in values:
        print(f'{"Can " * ("dry-run" in arguments)}Set attribute "{name}" for {count} matching jobs.')
    return 0


def _split(arguments: Arguments) -> tuple[list[str], list[str], list[str]]:
    """The job ids, the owners, and the words that are edits."""
    words = list(arguments.words)
    ids = [word for text in arguments.values("jobids") for word in re.findall(r"[^,\s]+", text)]
    if wrong := [word for word in ids if job_id(word) is None]:
        raise USAGE.error(f'"{wrong[0]}" is neither a cluster nor a job id')
    owners = arguments.values("owner")
    restricted = any(
        use.name in ("constraint", "jobids", "owner") and not use.position for use in arguments.given
    )
    if words and not restricted and job_id(words[0]) is None and "=" not in words[0]:
        owners.append(words.pop(0))
    while words and job_id(words[0]):
        ids.append(words.pop(0))
    return ids, owners, words


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    rest = iter(words)
    for word in rest:
        name, equals_sign, value = word.partition("=")
        yield name.strip(), value if equals_sign else next(rest, None)


def _awaits_value(arguments: Arguments) -> bool:
    """Whether the next word is an attribute's value, which may begin with a minus: -RequestCpus."""
    return any(value is None for _, value in _pairs(_split(arguments)[2]))


def _values(words: Sequence[str], files: Sequence[str]) -> ClassAd:
    values = ClassAd()
    for path in files:
        values.update(read_ad(path))
    for name, text in _pairs(words):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(None, f'Update aborted, "{name}" is not an attribute name.', _NOTHING_SET)
        if text is None:
            raise USAGE.error(f"the attribute {name} needs a value")
        try:
            values[name] = parse(text)
        except ParseError as error:
            raise InputError(
                None, f"Update aborted, illegal value for {name}: {error}", _NOTHING_SET
            ) from None
    if not len(values):
        raise USAGE.error("name an attribute and its value")
    return values


def _edit(client: Client, values: ClassAd, jobs: Selection, constraint: str) -> int:
    if not client.is_remote:
        return client.edit(values, jobs, constraint)
    from condorlet.client.spooling import shadowed

    return shadowed.edit(client, values, jobs, constraint)
