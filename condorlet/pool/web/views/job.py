"""A job's page."""

from collections.abc import Mapping

from condorlet.classad import decode
from condorlet.client.diagnosis import idle_beside_schedd, loop, unfired_releases
from condorlet.model.job_terms import is_dag_manager
from condorlet.model.story import tell
from condorlet.pool.web.timeline import lay_out
from condorlet.pool.web.views import dag
from condorlet.pool.web.views.rows import CANNOT_RUN, needs_no_node, row_of
from condorlet.pool.web.views.viewer import Silent, Viewer, answering
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.text import from_field
from condorlet.runtime.ownership import hide_private
from condorlet.runtime.rpc.errors import Refused

_LATEST_ATTEMPTS = 100
_LATEST_EVENTS = 500


async def job(viewer: Viewer, id: JobId, asked: Mapping[str, str]) -> dict[str, object]:
    async with answering("schedd"):
        record = await viewer.schedd.story(id)
    hide_private(record, decode(record.ad.json))  # Not even for its owner: a cookie opens this page.
    story, ad = tell(record), decode(record.ad.json)
    row, reasons = row_of(ad), [loop(record), *unfired_releases(record)]
    if story.status == "idle" and needs_no_node(ad):
        reason = idle_beside_schedd(ad, record.now)
        reasons.append(reason[0].upper() + reason[1:])
    elif story.status == "idle":
        try:
            analysis = await viewer.analysis(id)
        except (Silent, Refused) as error:
            reasons.append(f"{str(error).removesuffix('.')}, so nothing can say why it is idle.")
        else:
            edits = (f"{edit.name} = {edit.text}" for edit in analysis.edits)
            reasons += map(from_field, (analysis.summary, analysis.advice, *edits))
            row = row._replace(status=CANNOT_RUN) if analysis.hopeless else row
    timeline = lay_out(story, record.now)
    return {
        "job": row,
        "story": story,
        "has_nodes": not needs_no_node(ad),
        "dag": await dag.whole(viewer, ad, asked) if is_dag_manager(ad) else None,
        "reasons": list(filter(None, reasons)),
        "lanes": timeline.lanes[-_LATEST_ATTEMPTS:],
        "ticks": timeline.ticks,
        "attempts": story.attempts[-_LATEST_ATTEMPTS:],
        "events": story.events[-_LATEST_EVENTS:],
    }
