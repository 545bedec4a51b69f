"""condor_drain: keep new jobs off a node and end those that it has, or cancel that."""

from condorlet.client.environment import user_name
from condorlet.client.nodes import find_node
from condorlet.commands.options.flags import Flag, Usage, debug_flag
from condorlet.commands.options.selection import POOL_FLAG, named_pool
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.startd_pb2 import DrainRequest
from condorlet.proto.text import to_field

USAGE = Usage(
    "condor_drain",
    "[options] <node>",
    [
        Flag("g|raceful", "", "Allow jobs their retirement and vacate times (the default)"),
        Flag("q|uick", "", "Allow jobs their vacate time only"),
        Flag("f|ast", "", "Kill jobs at once"),
        Flag("rea|son", "<text>", "Advertise this as DrainReason"),
        Flag("res|ume-on-completion", "", "Take jobs again once the node is empty"),
        Flag("s|tart", "<expression>", "Meanwhile, take the jobs for which this is true"),
        Flag("ca|ncel", "", "Stop draining"),
        POOL_FLAG,
        debug_flag(),
    ],
    lacking="e|xit-on-completion rest|art-on-completion rec|onfig-on-completion req|uest-id ch|eck",
)

_SPEEDS = {"graceful": DrainRequest.GRACEFUL, "quick": DrainRequest.QUICK, "fast": DrainRequest.FAST}


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if len(arguments.words) != 1:
        raise USAGE.error("name one node")
    request = DrainRequest(
        speed=_SPEEDS[arguments.which(*_SPEEDS) or "graceful"],
        resume_on_completion="resume-on-completion" in arguments,
        reason=to_field(arguments.value("reason") or f"by {user_name()}"),
        start=to_field(arguments.value("start") or ""),
    )
    client = named_pool(arguments)
    node = find_node(client, arguments.words[0])
    startd = node.startd(client)
    if "cancel" in arguments:
        client.retry(lambda: startd.cancel_drain(Empty()))
        print(f"Sent request to cancel draining on {node.name}")
    else:
        client.retry(lambda: startd.drain(request))
        print(
            f"Sent request to drain the startd {node.address} with {node.name}. This only affects the "
            "single startd; any other startds running on the same host will not be drained."
        )
    return 0
