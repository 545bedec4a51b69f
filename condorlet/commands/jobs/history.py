"""condor_history: the jobs that have left the queue, the latest first; or their single runs."""

from collections.abc import Iterator

from condorlet.classad import ClassAd
from condorlet.client.requests import job_id, selection
from condorlet.commands.options.constraints import all_of, any_of, expression
from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool
from condorlet.commands.output.formats import FORMAT_FLAGS, PRINT_FORMAT_FLAG, AdFormat, chosen_format, peek
from condorlet.commands.output.job_tables import HISTORY_COLUMNS
from condorlet.commands.output.tables import (
    WIDE_FLAG,
    attributes_read,
    line_limit,
    print_lines,
    streamed_table,
)
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery

USAGE = Usage(
    "condor_history",
    "[options] [<cluster> | <cluster>.<proc> | <owner>]...",
    [
        Flag("c|onstraint", "<expression>", "Only the jobs for which this is true"),
        Flag("lim|it m|atch", "<count>", "At most this many jobs"),
        Flag("si|nce", "<id|expression>", "Stop at this job, or at the first for which this is true"),
        Flag("com|pletedsince", "<time>", "Stop at the first job that completed at or before this time"),
        Flag("scan|limit", "<count>", "Stop after looking at this many jobs"),
        Flag("b|ackwards", "", "The latest first (the default)"),
        Flag("forw|ards", "", "The earliest first"),
        WIDE_FLAG,
        *FORMAT_FLAGS,
        PRINT_FORMAT_FLAG,
        Flag("sch|edd loc|al", "", "The schedd's history (the default)"),
        Flag("ep|ochs", "", "Each run of each job, as the job was when the run ended"),
        Flag("u|serlog", "<file>", "The jobs that this user log tells of"),
        Flag("fi|le", "<file>", "Read this history or epoch file of an HTCondor pool"),
        Flag("sea|rch", "<file>", "The same, and the files that it was rotated to"),
        Flag("dir|ectory", "", "With -epochs: -search names a folder with a file for each job"),
        Flag(
            "tr|ansfer-history",
            "",
            "The transfers in an epoch file: input, output, checkpoint",
            options="ioc",
        ),
        Flag("ty|pe", "<type,...>", "The records of these types in an epoch file, or ALL"),
        Flag("str|eam-results", "", "Accepted; results are always streamed"),
        NAME_FLAG,
        POOL_FLAG,
        debug_flag("deb|ug"),
        Flag("no-librarian", "", "Accepted; there is no librarian"),
    ],
    lacking="start|d daemon extract",
)

_TRANSFERS = {"i": "INPUT", "o": "OUTPUT", "c": "CHECKPOINT"}
_ALL_TRANSFERS = {*_TRANSFERS.values(), "COMMON"}


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    ad_format = chosen_format(arguments, ["ClusterId", "ProcId"])
    limit = line_limit(arguments)
    terms = arguments.values("constraint")
    if (path := arguments.value("print-format")) is not None:
        from condorlet.commands.print_format.language import read_print_format
        from condorlet.commands.print_format.printing import records

        form = read_print_format(path)
        terms += filter(None, [form.constraint])
        ad_format = ad_format or AdFormat(
            form.projection(["ClusterId", "ProcId"]),
            lambda ads, now: records(form, ads, now, limit, streams=True),
        )
    order = arguments.last("forwards", "backwards")
    request = JobQuery(
        selection=selection(arguments.words),
        query=Query(
            constraint=all_of(terms),
            projection=ad_format.projection if ad_format else attributes_read(HISTORY_COLUMNS),
            limit=max(arguments.integer("limit") or 0, 0),
        ),
        forwards=order is not None and order.name == "forwards",
        until=_until(arguments),
        epochs="epochs" in arguments,
        scan_limit=max(arguments.integer("scanlimit") or 0, 0),
    )
    if "transfer-history" in arguments and not ad_format:
        raise USAGE.error("-transfer-history has no table: give -long, -json or -af")
    if "directory" in arguments and not ("search" in arguments and request.epochs):
        raise USAGE.error("-directory goes with -epochs and -search")
    if arguments.last("userlog", "file", "search"):
        from condorlet.runtime.clock import wall_time

        now = wall_time()
        found, jobs = peek(_from_files(arguments, request, now))
    elif only_in_files := arguments.last("transfer-history", "type"):
        raise USAGE.error(f"condorlet keeps no such records, so -{only_in_files.name} needs -file or -search")
    else:
        client = named_pool(arguments)
        found, jobs = peek(client.history(request))
        now = client.now
    if not ad_format:
        print_lines(streamed_table(HISTORY_COLUMNS, jobs, now), limit)
    elif not found and "json" in arguments:
        # Unlike condor_q, which prints nothing.
        print("[\n]")
    else:
        ad_format.print(jobs, now)
    return 0


def _from_files(arguments: Arguments, request: JobQuery, now: float) -> Iterator[ClassAd]:
    from condorlet.commands.options import job_files
    from condorlet.model import history_file

    source, *others = (use for use in arguments.given if use.name in ("userlog", "file", "search"))
    if others:
        raise USAGE.error("give only one of -userlog, -file and -search, once")
    paths = source.values
    if source.name == "userlog":
        return job_files.logged_jobs(paths[0], request, now)
    if source.name == "search":
        find = history_file.epoch_files if "directory" in arguments else history_file.with_rotations
        paths = find(paths[0])
    return job_files.recorded_jobs(paths, _record_types(arguments), request, now)


def _record_types(arguments: Arguments) -> set[str]:
    types = set(" ".join(arguments.values("type")).upper().replace(",", " ").split())
    if transfers := arguments.last("transfer-history"):
        if unknown := set(transfers.options.lower()) - set(_TRANSFERS):
            raise USAGE.error(f'-transfer-history has no option "{min(unknown)}". It has: i, o, c')
        types |= {_TRANSFERS[letter] for letter in transfers.options.lower()} or _ALL_TRANSFERS
    if "TRANSFER" in types:
        types |= _ALL_TRANSFERS
    return types or {"EPOCH" if "epochs" in arguments else "JOB"}


def _until(arguments: Arguments) -> str:
    terms = []
    for text in arguments.values("since"):
        match job_id(text):
            case None:
                terms.append(text)
            case cluster, None:
                terms.append(f"ClusterId == {cluster}")
            case cluster, proc:
                terms.append(f"ClusterId == {cluster} && ProcId == {proc}")
    for text in arguments.values("completedsince"):
        terms.append(f"CompletionDate > 0 && CompletionDate <= ({expression(text, '-completedsince')})")
    return any_of(terms, "-since")
