"""Rules for what a job runs: its universe, folder, executable, arguments and environment."""

import os
import re
import stat
from collections.abc import Callable

from condorlet.errors import InputError, Place
from condorlet.lang.codes import UNIVERSES, Universe
from condorlet.lang.submit import arguments
from condorlet.lang.submit.ad_builder import AdBuilder
from condorlet.lang.submit.rules import containers, interactive
from condorlet.lang.submit.settings import Setting
from condorlet.trees import files_below

FILE_SCHEME = "file"
URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_ARGUMENTS_FIX = (
    'Either write words with no quotes (\\" for a double quote), or put the whole value in double quotes, '
    "with single quotes around a word that holds spaces: arguments = \"-n 'two words'\""
)
_ENVIRONMENT_FIX = "Write it as: environment = \"NAME=value OTHER='two words'\""


def universe(job: AdBuilder) -> None:
    setting = job.setting("my.jobuniverse") or job.setting("universe") or job.knob("DEFAULT_UNIVERSE")
    name = _universe_name(setting) if setting else "vanilla"
    job.set("JobUniverse", int(UNIVERSES[name]), setting)
    containers.image(job, name, setting)


def _universe_name(setting: Setting) -> str:
    name = setting.text.lower()
    name = next((each.name.lower() for each in Universe if name == str(each.value)), name)
    if name in UNIVERSES and UNIVERSES[name].runs_here:
        return name
    fix = "The universes that run here are vanilla, container, docker, scheduler and local."
    if name in UNIVERSES:
        raise setting.error(f"condorlet has no {name} universe", fix)
    raise setting.error("there is no such universe", fix)


def initial_directory(job: AdBuilder) -> None:
    setting = job.setting("initialdir")
    folder = os.path.join(job.submission.cwd, setting.text) if setting else str(job.submission.cwd)
    if setting and job.submission.check_files and not os.path.isdir(folder):
        raise setting.error(f"no such directory: {folder}")
    job.set("Iwd", folder, setting)


def executable(job: AdBuilder) -> None:
    if placeholder := interactive.override(job, "interactive_executable"):
        _replace_executable(job, placeholder)
        return
    if shell := job.setting("shell"):
        job.imply("Cmd", "/bin/sh", shell)
        job.imply("TransferExecutable", False, shell)
        job.imply("ExecutableSize", file_size(job, "/bin/sh"), shell)
        return
    setting = job.setting("executable")
    if not setting and containers.has_image(job) and not containers.runs_on_host(job):
        job.imply("Cmd", "", None)  # the image's own entry point
        job.imply("TransferExecutable", False, None)
        job.imply("ExecutableSize", 0, None)
        return
    if not setting:
        raise InputError(
            Place(job.submission.label),
            "no executable is given before the queue statement",
            "Add a line such as: executable = job.sh",
        )
    if path := _path_to_send(job, setting):
        job.set("Cmd", path, setting)
    else:
        path = os.path.join(job.string("Iwd"), setting.text)
        job.set("Cmd", setting.text, setting)
        job.set("TransferExecutable", False, job.setting("transfer_executable"))
    job.imply("ExecutableSize", file_size(job, path), setting)


def _replace_executable(job: AdBuilder, placeholder: Setting) -> None:
    """An interactive job's own program is not run, but is sent, so that its owner can try it."""
    job.setting("shell")  # or it would be reported as unused
    if (own := job.setting("executable")) and (path := _path_to_send(job, own)):
        job.set("OrigCmd", path, own)
    job.imply("Cmd", placeholder.text, placeholder)
    job.imply("TransferExecutable", False, placeholder)
    job.imply("ExecutableSize", file_size(job, placeholder.text), placeholder)


def _path_to_send(job: AdBuilder, setting: Setting) -> str:
    """Where the executable is; empty if it is not transferred."""
    if not _is_transferred(job) or containers.is_in_image(job, setting.text):
        return ""
    if (url := URL.match(setting.text)) and url[1].lower() != FILE_SCHEME:
        return setting.text
    # HTCondor finds the executable from where condor_submit runs, not from initialdir.
    path = os.path.join(job.submission.cwd, setting.text)
    if job.submission.check_files and "$$(" not in path:
        _check_executable(job, setting, path)
    return path


def _is_transferred(job: AdBuilder) -> bool:
    """What transfer_executable says. HTCondor looks only at whether it starts with an F."""
    setting = job.setting("transfer_executable")
    if not setting or setting.text[0] in "fF":
        return not setting
    if setting.text.lower() in ("no", "n", "off") or setting.constant() == 0:
        job.warn(setting, f"{setting.name} = {setting.text} counts as true, as in HTCondor. Write false.")
    return True


def check_transfer(job: AdBuilder) -> None:
    asked = job.setting("transfer_executable") if job.get("ShouldTransferFiles") == "NO" else None
    if asked and asked.boolean():
        raise asked.error("should_transfer_files is NO", "Remove one of the two.")


def _check_executable(job: AdBuilder, setting: Setting, path: str) -> None:
    try:
        is_file = stat.S_ISREG(os.stat(path).st_mode)
    except OSError as error:
        raise setting.error(f"cannot find {path}: {error.strerror}", _executable_fix(job, setting)) from None
    if not is_file:
        raise setting.error(f"{path} is not a file")
    if job.submission.allow_crlf_script or not os.access(path, os.R_OK):
        return
    with open(path, "rb") as file:
        first_line = file.readline(256)
    if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
        raise setting.error(
            "the script has CRLF (Windows) line endings, so its interpreter would not be found",
            f"Run dos2unix {setting.text}, or submit with -allow-crlf-script.",
        )


def _executable_fix(job: AdBuilder, setting: Setting) -> str:
    import shutil

    if " " in setting.text:
        return "Give the program alone; what follows it goes in arguments."
    if found := shutil.which(setting.text, path=job.submission.environ.get("PATH", "")):
        return f"PATH is not searched. Write: executable = {found}"
    return "If it exists only where the job runs, add: transfer_executable = false"


def file_size(job: AdBuilder, path: str) -> int:
    """KiB in a file, or in all the files under a folder; 0 for what is not there."""
    sizes = job.submission.sizes
    if path not in sizes:
        sizes[path] = -(-_bytes_in(path) // 1024)
    return sizes[path]


def _bytes_in(path: str) -> int:
    try:
        if stat.S_ISDIR((status := os.stat(path)).st_mode):
            return sum(each.st_size for _, each in files_below(os.path.realpath(path)))
        return status.st_size
    except OSError:
        return 0


def command_line(job: AdBuilder) -> None:
    setting = job.setting("arguments")
    if job.has("Args") or job.has("Arguments"):
        return
    placeholder = interactive.override(job, "interactive_args")
    if (shell := job.setting("shell")) and not placeholder:
        job.set("Arguments", arguments.join_words(["-c", shell.text]), shell)
        return
    attribute, value = _read_arguments(setting) if setting else ("Arguments", "")
    if placeholder:
        replaced, words = _read_arguments(placeholder)
        job.imply(replaced, words, placeholder)
        attribute = f"Orig{attribute}" if attribute in (replaced, "Arguments") else attribute
    job.set(attribute, value, setting)


def _read_arguments(setting: Setting) -> tuple[str, str]:
    try:
        return arguments.arguments_attribute(setting.text)
    except arguments.QuotingError as error:
        raise setting.error(str(error), _ARGUMENTS_FIX) from None


def environment(job: AdBuilder) -> None:
    new, old, getenv = job.setting("environment"), job.setting("env"), job.setting("getenv")
    setting = new or old
    variables = _inherited(job, getenv) if getenv else {}
    if setting:
        try:
            variables |= arguments.read_environment(setting.text)
        except arguments.QuotingError as error:
            raise setting.error(str(error), _ENVIRONMENT_FIX) from None
    if old and not new and not old.text.startswith('"') and ";" not in "".join(variables.values()):
        job.set("Env", ";".join(f"{name}={value}" for name, value in sorted(variables.items())), old)
        job.imply("EnvDelim", ";", old)
    elif setting or getenv or not job.has("Env"):
        job.set("Environment", arguments.write_environment(variables), setting or getenv)


def _inherited(job: AdBuilder, getenv: Setting) -> dict[str, str]:
    everything = getenv.constant()
    if everything == 0:
        return {}
    if everything and not job.config.boolean("SUBMIT_ALLOW_GETENV", True):
        raise getenv.error(
            "the config has SUBMIT_ALLOW_GETENV = false", "Name the variables: getenv = PATH, HOME"
        )
    patterns = [] if everything else getenv.text.replace(";", " ").replace(",", " ").split()
    wanted = _matcher([pattern for pattern in patterns if not pattern.startswith("!")] or ["*"])
    unwanted = _matcher([pattern[1:] for pattern in patterns if pattern.startswith("!")])
    return {
        name: value
        for name, value in job.submission.environ.items()
        # Ray's variables would point a job that uses Ray at the pool's own cluster.
        if name and wanted(name) and not unwanted(name) and not name.startswith("RAY_") and "\n" not in value
    }


def _matcher(patterns: list[str]) -> Callable[[str], object]:
    """Matches names in any letter case. As in HTCondor, only a pattern's first and last `*` are wild."""
    choices = []
    for pattern in patterns:
        head, star, tail = pattern.partition("*")
        end = re.escape(tail[:-1]) + ".*" if tail.endswith("*") else re.escape(tail)
        choices.append(re.escape(head) + (".*" if star else "") + end)
    return re.compile("|".join(choices), re.IGNORECASE).fullmatch
