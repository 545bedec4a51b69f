"""condor_submit_dag: check a DAG, and queue its manager."""

import os
import sys
from pathlib import Path

from condorlet.client.connect import pool_client
from condorlet.client.environment import pool_config, pool_time, user_name
from condorlet.commands.options.flags import VERSION_FLAG, Flag, Usage
from condorlet.dagman.submission import prepare_dag
from condorlet.errors import InputError
from condorlet.lang.dag.options import Options
from condorlet.lang.submit import read_submit

_ACCEPTED = "Accepted; it changes nothing here"

# HTCondor takes any start of a flag, for the first flag in this order that it fits.
USAGE = Usage(
    "condor_submit_dag",
    "[options] <dag-file>...",
    [
        Flag("al|lowversionmismatch", "", _ACCEPTED),
        Flag("alw|aysrunpost", "", "Run a POST script even if the PRE script failed"),
        Flag("a|ppend", "<line>", "Add this line to the manager's submit file"),
        Flag("au|torescue", "<0|1>", "Whether to start from the newest rescue file; 1 by default"),
        Flag("b|atch-name", "<name>", "Name the batch"),
        Flag("c|onfig", "<file>", "Read DAGMAN_* knobs from this file"),
        Flag("cs|dversion", "<version>", _ACCEPTED),
        Flag("dagm|an", "<program>", "Run this in place of condor_dagman"),
        Flag("de|bug", "<level>", _ACCEPTED),
        Flag("do|_recurse", "", "Also write the sub-DAGs' submit files now"),
        Flag("don|t_suppress_notification", "", "Leave the notification of nodes' jobs as it is"),
        Flag("donta|lwaysrunpost", "", "Run no POST script if the PRE script failed"),
        Flag("dor|ecovery", "", "Go on from where a manager that left no rescue file had got to"),
        Flag("dores|cuefrom", "<number>", "Start from this rescue file, and set later ones aside"),
        Flag("f|orce", "", "Start afresh: write over the DAG's files, and set its rescue files aside"),
        Flag("i|mport_env", "", "Give the manager the whole environment"),
        Flag("in|clude_env", "<names>", "Give the manager these variables too"),
        Flag("ins|ert_env", "<name=value;...>", "Set these variables for the manager"),
        Flag("insert_s|ub_file", "<file>", "Add this file's lines to the manager's submit file"),
        Flag("l|oad_save", "<file>", "Start from this file of a SAVE_POINT_FILE"),
        Flag("loc|kfile", "<file>", "Accepted; as in HTCondor, it changes nothing"),
        Flag("m|axhold", "<count>", "Accepted; as in HTCondor, it never reaches the manager"),
        Flag("maxi|dle", "<count>", "Submit no node while this many jobs are idle or held; 1000 by default"),
        Flag("maxj|obs", "<count>", "At most this many nodes in the queue at once"),
        Flag("maxp|ost", "<count>", "At most this many POST scripts at once; 20 by default"),
        Flag("maxpr|e", "<count>", "At most this many PRE scripts at once; 20 by default"),
        Flag("n|o_recurse", "", "Write each sub-DAG's submit file when it starts; the default"),
        Flag("no_s|ubmit", "", "Only write the manager's submit file"),
        Flag("not|ification", "<when>", "For the manager's submit file; no mail is sent"),
        Flag("o|utfile_dir", "<folder>", "Put the .dagman.out file here"),
        Flag("p|riority", "<number>", "Add this to every node's priority"),
        Flag("res|cuefile", "<file>", "Start from this rescue file"),
        Flag("su|bmitmethod", "<0|1>", _ACCEPTED),
        Flag("sup|press_notification", "", "Give nodes' jobs notification = never"),
        Flag("u|pdate_submit", "", "Write the manager's submit file again, and keep the logs and limits"),
        Flag("us|edagdir", "", "Run each DAG as if from its own folder"),
        Flag("v|erbose", "", _ACCEPTED),
        VERSION_FLAG._replace(spellings="vers|ion"),
    ],
    lacking="d|ag dot dr|yrun r|emote s|chedd-address-file schedd-d|aemon-ad-file se|tuponly va|lgrind",
)
_CONTRARY = (
    ("alwaysrunpost", "dontalwaysrunpost"),
    ("do_recurse", "no_recurse"),
    ("suppress_notification", "dont_suppress_notification"),
)

_FILES = {
    "File for submitting this DAG to HTCondor": "condor.sub",
    "Log of DAGMan debugging messages": "dagman.out",
    "Log of HTCondor library output": "lib.out",
    "Log of HTCondor library error messages": "lib.err",
    "Log of the life of condor_dagman itself": "dagman.log",
}
_RULE = "-" * 71


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(_flags_in_lower_case(argv))
    if not arguments.words:
        raise USAGE.error("it takes a DAG file")
    if late := next((use for use in arguments.given if use.position), None):
        raise USAGE.error(f"-{late.name} must come before the DAG's files")
    for one, other in _CONTRARY:
        if one in arguments and other in arguments:
            raise USAGE.error(f"-{one} cannot be given with -{other}")
    options = Options(tuple(arguments.words))
    for name, values, _, _ in arguments.given:
        try:
            options = (
                options if name == "no_submit" else options.with_option(name, values[0] if values else True)
            )
        except InputError as error:
            raise USAGE.error(f"-{error.cause.rstrip('.')}") from None
    # Asked first: with no pool, files left behind would stand in the way of the next try.
    client = None if "no_submit" in arguments else pool_client()
    if client and client.session and not options.dagman:
        from condorlet.client.spooling import shadowed

        options = options._replace(dagman=shadowed.manager_program(client.session))
    config, cwd = pool_config(), Path.cwd()
    job = prepare_dag(options, config, cwd=cwd, environ=os.environ, queue=client.query if client else None)
    warnings = job.warnings
    lines = ["", *[f"Running rescue DAG {job.rescue}"] * bool(job.rescue), _RULE]
    lines += [f"{label:<51}: {options.file(suffix)}" for label, suffix in _FILES.items()]
    if client is None:
        lines += ["", "-no_submit given, not submitting DAG to HTCondor. You can do this with:"]
        lines.append(f'"condor_submit {job.file}"')
    else:
        description = read_submit(
            Path(job.file),
            config.scoped("SUBMIT"),
            cwd=cwd,
            environ=os.environ,
            owner=user_name(),
            now=pool_time(),
        )
        if client.is_remote:
            from condorlet.client.spooling import sending

            clusters, remarks = sending.submit(client, description)
        else:
            clusters, remarks = client.submit(description)
        warnings += [*description.warnings, *remarks]
        lines += [
            "",
            "Submitting job(s).",
            *(f"{jobs} job(s) submitted to cluster {id}." for id, jobs in clusters),
        ]
    print("\n".join([*lines, _RULE]))
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr)
    return 0


def _flags_in_lower_case(argv: list[str]) -> list[str]:
    """The arguments with their flags in lower case. This command alone ignores a flag's case."""
    return [
        word.lower() if word[:1] == "-" and word.lstrip("-").replace("-", "_").isidentifier() else word
        for word in argv
    ]
