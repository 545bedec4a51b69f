"""The table of HTCondor's submit commands, and what we do about each.

A command that maps straight to one attribute is carried out from this table. Those with no
`attribute` here are read by a rule in another module, or not at all.
"""

import re
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from condorlet.classad import Expr, Value
from condorlet.submit.settings import Setting


class Support(Enum):
    HONOURED = "does what it does in HTCondor"
    HARMLESS = "has no effect here, which does not change how the job ends"
    UNHONOURED = "would change the outcome in HTCondor; submit warns"


class Command(NamedTuple):
    support: Support
    aliases: tuple[str, ...] = ()
    attribute: str = ""
    read: Callable[[Setting], Value | Expr] = Setting.expression
    instead: str = ""  # what happens here, for the warning


def _text(setting: Setting) -> str:
    return setting.text


def _comma_list(setting: Setting) -> str:
    return ",".join(setting.words())


def _count(setting: Setting) -> int:
    if (count := setting.integer()) < 0:
        raise setting.error("must not be negative")
    return count


_EXPRESSION, _INTEGER, _BOOLEAN = Setting.expression, Setting.integer, Setting.boolean
_Plain = dict[str, tuple[str, Callable[[Setting], Value | Expr]]]

# Each key is a command and its aliases. A plain command's attribute is an alias too.
_HONOURED_BY_RULE = """
    universe|JobUniverse executable shell arguments|args|arguments2 environment|environment2 env
    getenv|get_env initialdir|initial_dir|Iwd|job_iwd input|stdin output|stdout error|stderr
    log|UserLog dagman_log|DAGManNodesLog hold requirements rank|preferences image_size|ImageSize
    disk_usage|DiskUsage request_cpus|RequestCpus request_memory|RequestMemory request_disk|RequestDisk
    request_gpus|RequestGPUs require_gpus|RequireGPUs gpus_minimum_capability gpus_maximum_capability
    gpus_minimum_memory gpus_minimum_runtime cuda_version|CUDAVersion
    retry_request_memory retry_request_memory_increase retry_request_memory_max
    retry_request_disk retry_request_disk_increase retry_request_disk_max
    max_retries|JobMaxRetries retry_until success_exit_code|JobSuccessExitCode on_exit_remove|OnExitRemove
    on_exit_hold|OnExitHold checkpoint_exit_code|SuccessCheckpointExitCode
    job_lease_duration|JobLeaseDuration kill_sig|KillSig remove_kill_sig|RemoveKillSig
    hold_kill_sig|HoldKillSig accounting_group accounting_group_user|AcctGroupUser nice_user|NiceUser
    concurrency_limits concurrency_limits_expr should_transfer_files|ShouldTransferFiles
    when_to_transfer_output|WhenToTransferOutput transfer_executable|TransferExecutable
    transfer_input_files|TransferInputFiles transfer_output_files|TransferOutputFiles
    transfer_input|TransferIn transfer_output|TransferOut transfer_error|TransferErr
    stream_input|StreamIn stream_output|StreamOut stream_error|StreamErr skip_filechecks
    container_image|ContainerImage docker_image|DockerImage
    submit_warn_empty_matches submit_fail_empty_matches submit_warn_duplicate_matches
    submit_allow_duplicate_matches submit_match_directories
"""
_HONOURED: _Plain = {
    "priority|prio": ("JobPrio", _INTEGER),
    "periodic_hold": ("PeriodicHold", _EXPRESSION),
    "periodic_hold_reason": ("PeriodicHoldReason", _EXPRESSION),
    "periodic_hold_subcode": ("PeriodicHoldSubCode", _EXPRESSION),
    "periodic_release": ("PeriodicRelease", _EXPRESSION),
    "periodic_remove": ("PeriodicRemove", _EXPRESSION),
    "periodic_vacate": ("PeriodicVacate", _EXPRESSION),
    "periodic_vacate_reason": ("PeriodicVacateReason", _EXPRESSION),
    "periodic_vacate_subcode": ("PeriodicVacateSubCode", _EXPRESSION),
    "on_exit_hold_reason": ("OnExitHoldReason", _EXPRESSION),
    "on_exit_hold_subcode": ("OnExitHoldSubCode", _EXPRESSION),
    "allowed_job_duration": ("AllowedJobDuration", _EXPRESSION),
    "allowed_execute_duration": ("AllowedExecuteDuration", _EXPRESSION),
    "leave_in_queue": ("LeaveJobInQueue", _EXPRESSION),
    "job_machine_attrs": ("JobMachineAttrs", _text),
    "job_machine_attrs_history_length": ("JobMachineAttrsHistoryLength", _count),
    "job_max_vacate_time": ("JobMaxVacateTime", _EXPRESSION),
    "kill_sig_timeout": ("KillSigTimeout", _INTEGER),
    "max_job_retirement_time": ("MaxJobRetirementTime", _EXPRESSION),
    "max_materialize": ("JobMaterializeLimit", _INTEGER),
    "max_idle|materialize_max_idle": ("JobMaterializeMaxIdle", _INTEGER),
    "transfer_output_remaps": ("TransferOutputRemaps", Setting.unquoted),
    "transfer_checkpoint_files": ("TransferCheckpoint", Setting.unquoted),
    "preserve_relative_paths": ("PreserveRelativePaths", _BOOLEAN),
    "max_transfer_input_mb": ("MaxTransferInputMB", _EXPRESSION),
    "max_transfer_output_mb": ("MaxTransferOutputMB", _EXPRESSION),
    "output_destination": ("OutputDestination", _text),
    "erase_output_and_error_on_restart": ("EraseOutputAndErrorOnRestart", _BOOLEAN),
    "batch_name": ("JobBatchName", Setting.unquoted),
    "batch_id": ("JobBatchId", Setting.unquoted),
    "description": ("JobDescription", _text),
    "dag_node_name": ("DAGNodeName", _text),
    "dagman_job_id": ("DAGManJobId", _EXPRESSION),
    "submit_event_notes": ("SubmitEventNotes", _text),
    "submit_event_user_notes": ("SubmitEventUserNotes", _text),
}

_HARMLESS_BY_NAME = """
    notification|JobNotification copy_to_spool allow_arguments_v1 allow_environment_v1 load_profile
    encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files
    encrypt_execute_directory buffer_size buffer_block_size buffer_files starter_debug starter_log
    container_is_common transfer_container docker_pull_policy docker_send_credentials docker_network_type
    docker_override_entrypoint container_target_dir mount_under_scratch want_job_networking jobset
    submit_event_notes_attrs delegate_job_gsi_credentials_lifetime
"""
_HARMLESS: _Plain = {
    "notify_user": ("NotifyUser", _text),
    "email_attributes": ("EmailAttributes", _comma_list),
    "core_size|coresize": ("CoreSize", _EXPRESSION),
    "keep_claim_idle": ("KeepClaimIdle", _EXPRESSION),
    "match_list_length": ("LastMatchListLength", _INTEGER),
    "run_as_owner": ("RunAsOwner", _BOOLEAN),
    "ulog_execute_attrs": ("UserLogExecuteEventAttrs", _text),
}

_UNHONOURED = {
    "the job starts as soon as it matches": """
        deferral_time deferral_window deferral_prep_time cron_minute cron_hour cron_day_of_month
        cron_month cron_day_of_week cron_window cron_prep_time next_job_start_delay""",
    "the job really runs": "noop_job noop_job_exit_code noop_job_exit_signal skip_if_dataflow",
    "output comes back to the initial directory": "output_directory",
    "list these files in transfer_input_files": "public_input_files transfer_common_input",
    "checkpoints go to the schedd's spool": "checkpoint_destination",
    "only file:// URLs are transferred": "transfer_plugins",
    "the job gets no credentials": """
        x509userproxy use_x509userproxy use_scitokens|use_scitoken scitokens_file use_oauth_services
        aws_access_key_id_file aws_secret_access_key_file aws_region s3_access_key_id_file
        s3_secret_access_key_file gs_access_key_id_file gs_secret_access_key_file""",
    "the log has the classic form and events": "log_xml job_ad_information_attrs",
    "the job runs without it": """
        stack_size remote_initialdir want_io_proxy want_graceful_removal manifest manifest_dir
        primary_unix_group container_service_names on_evict_checks
        tool_daemon_cmd tool_daemon_args tool_daemon_arguments tool_daemon_input tool_daemon_output
        tool_daemon_error suspend_job_at_exec""",
}
_OAUTH = re.compile(r"\w+_oauth_(permissions|resource|options)\w*")


def _table() -> dict[str, Command]:
    table = {}

    def enter(spellings: str, command: Command) -> None:
        name, *aliases = spellings.lower().split("|")
        if command.attribute:
            aliases.append(command.attribute.lower())
        table[name] = command._replace(aliases=tuple(dict.fromkeys(aliases)))

    for support, names, plain in (
        (Support.HONOURED, _HONOURED_BY_RULE, _HONOURED),
        (Support.HARMLESS, _HARMLESS_BY_NAME, _HARMLESS),
    ):
        for spellings in names.split():
            enter(spellings, Command(support))
        for spellings, (attribute, read) in plain.items():
            enter(spellings, Command(support, attribute=attribute, read=read))
    for instead, names in _UNHONOURED.items():
        for spellings in names.split():
            enter(spellings, Command(Support.UNHONOURED, instead=instead))
    return table


COMMANDS = _table()
_MAIN_NAMES = {alias: name for name, command in COMMANDS.items() for alias in command.aliases}


def main_name(name: str) -> str:
    """The lower-case name that the table knows a command by; any other name, in lower case."""
    return _MAIN_NAMES.get(name.lower(), name.lower())


def find_command(name: str) -> Command | None:
    """What the table says of a main name."""
    if name not in COMMANDS and _OAUTH.fullmatch(name):
        return COMMANDS["use_oauth_services"]
    return COMMANDS.get(name)
