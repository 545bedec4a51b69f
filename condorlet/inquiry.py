"""Questions about one job: what has happened to it, why it is idle, and whether anything more can happen."""

from condorlet.classad import decode
from condorlet.client import Client
from condorlet.proto import services
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import Analysis, AnalyzeRequest
from condorlet.proto.schedd_pb2 import JobStory
from condorlet.rpc.errors import Refused
from condorlet.story import tell


class Inquiry:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._negotiator = client.connect(services.BlockingNegotiator, "negotiator")

    def record(self, job: JobId) -> JobStory:
        return self._client.patiently(lambda: self._client.schedd.story(job))

    def analysis(self, job: JobId) -> Analysis:
        try:
            return self._client.patiently(lambda: self._negotiator.analyze(AnalyzeRequest(job=job)))
        except Refused as refusal:  # it has just left the queue
            return Analysis(summary=str(refusal))

    def dead_end(self, job: JobId, record: JobStory) -> str | None:
        """Why a job in the queue will stay as it is until a person acts; None if it may yet move."""
        if record.policy_pending or not record.in_queue:
            return None
        story, ad = tell(record), decode(record.ad.json)
        if story.status == "held":
            codes = f"{ad.integer('HoldReasonCode')}/{ad.integer('HoldReasonSubCode')}"
            return f"is held ({codes}), and no policy will release it: {ad.string('HoldReason')}"
        if story.status == "idle":
            analysis = self.analysis(job)
            return f"will never start: {analysis.summary}" if analysis.hopeless else None
        # A job that is only on its way out, while its process ends, has no such wish.
        if story.status in ("completed", "removed") and ad.boolean("LeaveJobInQueue", now=record.now):
            return f"{story.failure or 'has completed'}, but leave_in_queue keeps it in the queue"
        return None

    def explanation(self, job: JobId, record: JobStory, longest: int | None = None) -> str:
        """The job's story and, if it is idle, its analysis."""
        story = tell(record)
        if story.status != "idle":
            return story.text(longest)
        analysis = self.analysis(job)
        reasons = "\n".join(filter(None, (analysis.summary, analysis.advice)))
        return f"{story.text(longest)}\n\nWhy it is idle: {reasons}"
