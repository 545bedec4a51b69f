"""DAGs for tests: read from text, and run on a simulated pool."""

import textwrap
from pathlib import Path

from condorlet.lang.dag.options import read_arguments
from condorlet.lang.dag.reader import read_dag
from condorlet.lang.submit.arguments import split_words

SUBMIT = "executable = step.sh\narguments = $(JOB)\nqueue\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def read(folder, text, others=None):
    write(folder, {"flow.dag": text, **(others or {})})
    return read_dag(["flow.dag"], folder)


def jobs(*names):
    return "".join(f"JOB {name} step.sub\n" for name in names)


def chain(length):
    names = [f"n{number}" for number in range(length)]
    return jobs(*names) + "".join(f"PARENT n{number} CHILD n{number + 1}\n" for number in range(length - 1))


def layers(width):
    """Two layers, in which every node of the second waits for every node of the first."""
    upper, lower = ([f"{layer}{number}" for number in range(width)] for layer in "ab")
    return jobs(*upper, *lower) + f"PARENT {' '.join(upper)} CHILD {' '.join(lower)}\n"


def file_of(dag, suffix):
    return Path(read_arguments(split_words(dag.manager.ad["Arguments"])).file(suffix))


def statuses(dag):
    return {name: node.status for name, node in dag.nodes.items()}


def counts(dag):
    """The manager's counts of nodes, less those that are zero."""
    ad, words = (
        dag.manager.ad,
        ("Done", "Prerun", "Queued", "Postrun", "Ready", "Unready", "Failed", "Futile"),
    )
    return {word: ad[f"DAG_Nodes{word}"] for word in words if ad[f"DAG_Nodes{word}"]}
