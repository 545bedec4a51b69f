"""The table of HTCondor's submit commands, and what we do about each.

A command that maps straight to one attribute is carried out from this table. Those with no
`attribute` here are read by a rule in another module, or not at all.
"""

import re
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from condorlet.classad import Expr, Value
from condorlet.lang.config.unsupported import UNSUPPORTED, MissingFeature
from condorlet.lang.submit.settings import Setting

_REMAP = re.compile(r"(?s)(?:\\.|[^;])+")


class Support(Enum):
    HONOURED = "does what it does in HTCondor"
    HARMLESS = "has no effect here, which does not change how the job ends"
    LACKING = "would change the outcome in HTCondor; submit refuses it"


class Command(NamedTuple):
    support: Support
    aliases: tuple[str, ...] = ()
    attribute: str = ""
    read: Callable[[Setting], Value | Expr] = Setting.expression
    feature: MissingFeature | None = None


def _text(setting: Setting) -> str:
    return setting.text


def _comma_list(setting: Setting) -> str:
    return ",".join(setting.words())


def _remaps(setting: Setting) -> str:
    text = setting.unquoted()
    for rule in _REMAP.findall(text):
        name, _, new_name = re.sub(r"\\\\", "", rule).replace("\\=", "\0").partition("=")
        if "\\;" in name or "\0" in new_name:
            raise setting.error(
                "HTCondor misreads \\; in a file's name, and \\= in its new name", "Rename the file."
            )
    return text


def _count(setting: Setting) -> int:
    if (count := setting.integer()) < 0:
        raise setting.error("must not be negative")
    return count


_EXPRESSION, _INTEGER, _BOOLEAN = Setting.expression, Setting.integer, Setting.boolean
_Plain = dict[str, tuple[str, Callable[[Setting], Value | Expr]]]

# Each key is a command and its aliases. A plain command's attribute is an alias too.
_HONOURED_BY_RULE = """
    interactive_executable interactive_args
    universe|JobUniverse executable shell arguments|args|arguments2 environment|environment2 env
    getenv|get_env initialdir|initial_dir|Iwd|job_iwd input|stdin output|stdout error|stderr
    log|UserLog dagman_log|DAGManNodesLog hold requirements rank|preferences image_size|ImageSize
    disk_usage|DiskUsage request_cpus|RequestCpus request_memory|RequestMemory request_disk|RequestDisk
    request_gpus|RequestGPUs require_gpus|RequireGPUs gpus_minimum_capability gpus_maximum_capability
    gpus_minimum_memory gpus_minimum_runtime cuda_version|CUDAVersion
    retry_request_memory retry_request_memory_increase retry_request_memory_max
    retry_request_disk on_evict_checks|TransformOnEvict deferral_time|DeferralTime
    deferral_window|DeferralWindow deferral_prep_time|DeferralPrepTime cron_minute|CronMinute
    cron_hour|CronHour cron_day_of_month|CronDayOfMonth cron_month|CronMonth cron_day_of_week|CronDayOfWeek
    cron_window|CronWindow cron_prep_time|CronPrepTime
    max_retries|JobMaxRetries retry_until success_exit_code|JobSuccessExitCode on_exit_remove|OnExitRemove
    on_exit_hold|OnExitHold checkpoint_exit_code|SuccessCheckpointExitCode
    job_lease_duration|JobLeaseDuration kill_sig|KillSig remove_kill_sig|RemoveKillSig
    hold_kill_sig|HoldKillSig accounting_group accounting_group_user|AcctGroupUser nice_user|NiceUser
    concurrency_limits concurrency_limits_expr should_transfer_files|ShouldTransferFiles
    when_to_transfer_output|WhenToTransferOutput transfer_executable|TransferExecutable
    transfer_input_files|TransferInputFiles transfer_output_files|TransferOutputFiles
    transfer_input|TransferIn transfer_output|TransferOut transfer_error|TransferErr
    stream_input|StreamIn stream_output|StreamOut stream_error|StreamErr skip_filechecks
    container_image|ContainerImage docker_image|DockerImage x509userproxy use_x509userproxy
    submit_warn_empty_matches|SubmitWarnEmptyMatches submit_fail_empty_matches|SubmitFailEmptyMatches
    submit_warn_duplicate_matches|SubmitWarnDuplicateMatches submit_match_directories|SubmitMatchDirectories
    submit_allow_duplicate_matches|SubmitAllowDuplicateMatches
"""
_HONOURED: _Plain = {
    "priority|prio": ("JobPrio", _INTEGER),
    "periodic_hold": ("PeriodicHold", _EXPRESSION),
    "periodic_hold_reason": ("PeriodicHoldReason", _EXPRESSION),
    "periodic_hold_subcode": ("PeriodicHoldSubCode", _EXPRESSION),
    "periodic_release": ("PeriodicRelease", _EXPRESSION),
    "periodic_remove": ("PeriodicRemove", _EXPRESSION),
    "periodic_vacate": ("PeriodicVacate", _EXPRESSION),
    "on_exit_hold_reason": ("OnExitHoldReason", _EXPRESSION),
    "on_exit_hold_subcode": ("OnExitHoldSubCode", _EXPRESSION),
    "allowed_job_duration": ("AllowedJobDuration", _EXPRESSION),
    "allowed_execute_duration": ("AllowedExecuteDuration", _EXPRESSION),
    "next_job_start_delay": ("NextJobStartDelay", _EXPRESSION),
    "noop_job": ("IsNoopJob", _EXPRESSION),
    "noop_job_exit_code": ("NoopJobExitCode", _EXPRESSION),
    "noop_job_exit_signal": ("NoopJobExitSignal", _EXPRESSION),
    "skip_if_dataflow": ("SkipIfDataflow", _BOOLEAN),
    "leave_in_queue": ("LeaveJobInQueue", _EXPRESSION),
    "job_machine_attrs": ("JobMachineAttrs", _text),
    "job_machine_attrs_history_length": ("JobMachineAttrsHistoryLength", _count),
    "job_max_vacate_time": ("JobMaxVacateTime", _EXPRESSION),
    "kill_sig_timeout": ("KillSigTimeout", _INTEGER),
    "max_job_retirement_time": ("MaxJobRetirementTime", _EXPRESSION),
    "max_materialize": ("JobMaterializeLimit", _INTEGER),
    "max_idle|materialize_max_idle": ("JobMaterializeMaxIdle", _INTEGER),
    "transfer_output_remaps": ("TransferOutputRemaps", _remaps),
    "transfer_checkpoint_files": ("TransferCheckpoint", Setting.unquoted),
    "preserve_relative_paths": ("PreserveRelativePaths", _BOOLEAN),
    "max_transfer_input_mb": ("MaxTransferInputMB", _EXPRESSION),
    "max_transfer_output_mb": ("MaxTransferOutputMB", _EXPRESSION),
    "output_destination": ("OutputDestination", _text),
    "transfer_plugins": ("TransferPlugins", _text),
    "output_directory": ("OutputDirectory", _text),
    "transfer_container": ("TransferContainer", _BOOLEAN),
    "container_target_dir": ("ContainerTargetDir", Setting.unquoted),
    "docker_pull_policy": ("DockerPullPolicy", _text),
    "docker_network_type": ("DockerNetworkType", _text),
    "docker_override_entrypoint": ("DockerOverrideEntrypoint", _BOOLEAN),
    "remote_initialdir": ("RemoteIwd", _text),
    "want_job_networking": ("WantJobNetworking", _BOOLEAN),
    "want_io_proxy": ("WantIOProxy", _BOOLEAN),
    "want_graceful_removal": ("WantGracefulRemoval", _EXPRESSION),
    "stack_size": ("StackSize", _EXPRESSION),
    "manifest": ("ManifestDesired", _BOOLEAN),
    "manifest_dir": ("ManifestDir", _text),
    "erase_output_and_error_on_restart": ("EraseOutputAndErrorOnRestart", _BOOLEAN),
    "batch_name": ("JobBatchName", Setting.unquoted),
    "batch_id": ("JobBatchId", Setting.unquoted),
    "project_name": ("ProjectName", _text),
    "description": ("JobDescription", _text),
    "dag_node_name": ("DAGNodeName", _text),
    "dagman_job_id": ("DAGManJobId", _EXPRESSION),
    "submit_event_notes": ("SubmitEventNotes", _text),
    "submit_event_notes_attrs": ("SubmitEventNotesAttrs", _text),
    "job_ad_information_attrs": ("JobAdInformationAttrs", _text),
    "ulog_execute_attrs": ("UserLogExecuteEventAttrs", _text),
    "submit_event_user_notes": ("SubmitEventUserNotes", _text),
}

# Many of these only qualify a command that is refused.
_HARMLESS_BY_NAME = """
    tool_daemon_arguments2 jar_files remote_universe
    java_vm_args|java_vm_arguments|java_vm_arguments2 parallel_script_shadow parallel_script_starter
    append_files compress_files fetch_files file_remaps local_files
    notification|JobNotification allow_arguments_v1 allow_environment_v1 load_profile jobset
    encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files
    buffer_size buffer_block_size buffer_files starter_debug starter_log
    container_is_common
    tool_daemon_args tool_daemon_arguments tool_daemon_input tool_daemon_output tool_daemon_error
    delegate_job_gsi_credentials_lifetime aws_access_key_id_file aws_secret_access_key_file aws_region
    s3_access_key_id_file s3_secret_access_key_file gs_access_key_id_file gs_secret_access_key_file
"""
_HARMLESS: _Plain = {
    "notify_user": ("NotifyUser", _text),
    "email_attributes": ("EmailAttributes", _comma_list),
    "keep_claim_idle": ("KeepClaimIdle", _EXPRESSION),
    "run_as_owner": ("RunAsOwner", _BOOLEAN),
}
_OAUTH = re.compile(r"\w+_oauth_(permissions|resource|options)\w*")

BOOLEANS = frozenset(
    """allow_arguments_v1 allow_environment_v1 container_is_common docker_override_entrypoint
    docker_send_credentials encrypt_execute_directory load_profile log_xml manifest skip_if_dataflow
    stream_error stream_input stream_output suspend_job_at_exec transfer_container transfer_error
    transfer_input transfer_output use_x509userproxy want_io_proxy want_job_networking""".split()  # noqa: SIM905
)
"""The commands that must be true or false even in a job to which they do not apply."""

UNUSED = {
    "It is for the grid universe.": """
        grid_resource arc_application arc_data_staging arc_resources arc_rte azure_admin_key
        azure_admin_username azure_auth_file azure_image azure_location azure_size batch_extra_submit_args
        batch_project batch_queue batch_runtime cloud_label_* ec2_* gce_account gce_auth_file gce_image
        gce_json_file gce_machine_type gce_metadata gce_metadata_file gce_preemptible wantnametag
    """,
    "It is for the vm universe.": """
        vm_checkpoint vm_disk vm_macaddr vm_memory vm_networking vm_networking_type vm_no_output_vm vm_type
        vm_vcpus vm_vnc xen_initrd xen_kernel xen_kernel_params xen_root
    """,
    "It is for the parallel universe.": "machine_count node_count nodecount",
    "It is for a container's services.": "*_container_port *_hostport",
    "HTCondor does not read it either.": """
        exit_requirements memory_usage rendezvousdir rendezvousdirectory send_credential want_ads
        tasks_per_job submitfailemptyfields submitwarnemptyfields
    """,
    "Is it a typo for request_cpus?": "request_cpu",
    "Is it a typo for request_gpus?": "request_gpu",
    "Did you mean gpus_minimum_memory?": "request_gpu_memory request_gpus_memory",
}
"""The commands that no job here has a use for, by what the warning of an unused line then says."""
_UNUSED_NAMES = {name: why for why, names in UNUSED.items() for name in names.split()}
_UNUSED_PATTERNS = [(name.partition("*"), why) for name, why in _UNUSED_NAMES.items() if "*" in name]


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
    for feature in UNSUPPORTED:
        for name, attribute in feature.pairs():
            if name:
                spellings = f"{name}|{attribute}" if attribute.lower() not in ("", name) else name
                enter(spellings, Command(Support.LACKING, feature=feature))
    table["core_size"] = table["core_size"]._replace(attribute="CoreSize")
    return table


COMMANDS = _table()
_MAIN_NAMES = {alias: name for name, command in COMMANDS.items() for alias in command.aliases}


def main_name(name: str) -> str:
    """The lower-case name that the table knows a command by; any other name, in lower case."""
    return _MAIN_NAMES.get(name.lower(), name.lower())


def find_command(name: str) -> Command | None:
    """What the table says of a main name."""
    if name not in COMMANDS and _OAUTH.fullmatch(name):
        return Command(Support.HARMLESS)
    return COMMANDS.get(name)


def why_unused(name: str) -> str:
    """What `UNUSED` says of a lower-case name; empty if it is not there."""
    for (head, _, tail), why in _UNUSED_PATTERNS:
        if name.startswith(head) and name.endswith(tail):
            return why
    return _UNUSED_NAMES.get(name, "")
