"""HTCondor's names for commands. The bin/ of each pool folder and login folder has a script for each."""

_WITH_PREFIX = """
    submit submit_dag dagman q watch_q wait tail transfer_data history rm hold release vacate_job qedit prio
    suspend continue status userprio vacate drain reschedule reconfig master on off restart who
    token_create token_list config_val version chirp ssh_to_job userlog dag_checker
"""
HTCONDOR_COMMANDS = {f"condor_{name}": name for name in _WITH_PREFIX.split()} | {
    "condor_run": "run_command",
    "classad_eval": "eval",
}
"""The subcommand of `condorlet` that each name runs. `condorlet.commands.main` has their table."""
