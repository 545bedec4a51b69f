"""The table of what a job can ask of HTCondor and condorlet lacks, by submit command and by attribute.

It stands beside the table of knobs because a site's config can set these attributes too.
"""

from enum import Enum
from typing import NamedTuple

from condorlet.classad import UNDEFINED, Expr, Value


class Concern(Enum):
    """What an unsupported feature would act on, which decides when a job may go without it."""

    JOB = "whether, when and how often the job runs"
    LOG = "what the job's user log holds"
    PROGRAM = "the job's program and its files"


class MissingFeature(NamedTuple):
    """A feature that condorlet lacks. `names` are `command:Attribute` pairs; either half may be empty."""

    concern: Concern
    cause: str
    fix: str
    names: str
    usual: bool | None = None
    """The truth value that asks for what happens anyway, if there is one."""

    def pairs(self) -> list[tuple[str, str]]:
        return [(name.partition(":")[0], name.partition(":")[2]) for name in self.names.split()]

    def is_asked_by(self, item: Value | Expr) -> bool:
        if item is UNDEFINED or item == "":
            return False
        return not isinstance(item, int | float) or bool(item) is not self.usual


_JOB, _LOG, _PROGRAM = Concern
_REMOVE = "Remove the line."

CONTAINER_KNOB = "CONDORLET_RUN_CONTAINER_JOBS_ON_HOST"
CONTAINERS = MissingFeature(_PROGRAM, "a checked job runs no program, and so no container", "", "")
"""Not lacking, but what `check` says of an image."""
URLS = MissingFeature(
    _PROGRAM,
    "condorlet takes no URL for the executable or the standard output and error, nor does HTCondor",
    "Name a file here. URLs go in transfer_input_files, transfer_output_remaps or output_destination.",
    "",
)
PLUGINS = MissingFeature(_PROGRAM, "no file is moved to or from a URL", "", "")
"""Only a job that is scripted or checked goes without them."""

UNSUPPORTED = (
    MissingFeature(
        _JOB,
        "condorlet keeps no list of a job's matches",
        "job_machine_attrs = Name records where the job has run.",
        "match_list_length:LastMatchListLength",
        usual=False,
    ),
    MissingFeature(
        _JOB, "condorlet starts each job by itself", _REMOVE, ":WantParallelScheduling", usual=False
    ),
    MissingFeature(
        _JOB,
        "in HTCondor an attribute of this name hides TARGET or MY, so that the job never matches",
        "Give it another name.",
        ":Target :My",
    ),
    MissingFeature(
        _LOG,
        "condorlet writes user logs only in the classic form",
        _REMOVE,
        "log_xml:UserLogUseXML",
        usual=False,
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet forwards no ports to a container",
        "Remove the line. With docker_network_type = host, the container's ports are the node's.",
        "container_service_names:ContainerServiceNames",
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet does not send Docker's credentials with a job",
        "Log the node's account in, or give the job APPTAINER_DOCKER_USERNAME and APPTAINER_DOCKER_PASSWORD.",
        "docker_send_credentials:DockerSendCredentials",
        usual=False,
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet sends only a job's own input, when the job starts",
        "List the files in transfer_input_files.",
        "public_input_files:PublicInputFiles transfer_common_input:CommonInputFiles",
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet reads the executable when the job starts, and puts it at the top of the sandbox",
        _REMOVE,
        "copy_to_spool :PreserveRelativeExecutable",
        usual=False,
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet keeps checkpoints in the schedd's spool",
        _REMOVE,
        "checkpoint_destination:CheckpointDestination",
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet gives jobs no credentials but an X.509 proxy",
        "Remove the line. A job can be sent a credential's file with transfer_input_files.",
        """use_scitokens use_scitoken scitokens_file:ScitokensFile use_oauth_services:OAuthServicesNeeded
        useoauthservices :SendCredential""",
        usual=False,
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet runs a job in a plain scratch folder, with the host's file systems and the node's groups",
        _REMOVE,
        """encrypt_execute_directory:EncryptExecuteDirectory mount_under_scratch:MountUnderScratch
        primary_unix_group:PrimaryUnixGroup :RequestedChroot""",
        usual=False,
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet returns no core file",
        "Remove the line. The job's script can call ulimit.",
        "core_size:CoreSize",
        usual=False,
    ),
    MissingFeature(
        _PROGRAM,
        "condorlet runs nothing beside a job's own program",
        "Remove the line, and do that work in the job's script.",
        """:PreCmd :PostCmd tool_daemon_cmd:ToolDaemonCmd suspend_job_at_exec:SuspendJobAtExec
        :WantCheckpointSignal""",
        usual=False,
    ),
)

BY_ATTRIBUTE = {
    attribute.lower(): feature for feature in UNSUPPORTED for _, attribute in feature.pairs() if attribute
}
