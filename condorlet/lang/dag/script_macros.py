"""The names of the macros in a script's command line, and the mistakes that DAGMAN_USE_STRICT makes fatal."""

from condorlet.lang.dag.graph import Script, When

_OF_ANY_SCRIPT = """
    $JOB $NODE $RETRY $MAX_RETRIES $DAGID $DAG_STATUS
    $NODE_COUNT $QUEUED_COUNT $DONE_COUNT $FAILED_COUNT $FUTILE_COUNT
""".split()  # noqa: SIM905
_OF_JOBS = """
    $RETURN $PRE_SCRIPT_RETURN $SUCCESS $JOBID $CLUSTERID
    $JOB_COUNT $JOB_ABORT_COUNT $EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST
""".split()  # noqa: SIM905


def macro_mistake(script: Script, when: When) -> str:
    """What is wrong with the first of the script's macros that has no value; empty if all have one."""
    for word in script.words:
        if word.upper() in _OF_JOBS:
            if when == "PRE":
                return f"{word} has no value in a PRE script"
        elif word.startswith("$") and word.upper() not in _OF_ANY_SCRIPT:
            return f"{word} is not a script's macro"
    return ""
