"""The execute side of file transfer: fills a job's sandbox, and sends back what the job made.

It calls the schedd's Files service. Of the startd it may import only `starter.identity`.
"""

from condorlet.startd.files.calls import TransferFailed
from condorlet.startd.files.rights import STARTD_RIGHTS, Rights
from condorlet.startd.files.sandbox import Sandbox

__all__ = ["STARTD_RIGHTS", "Rights", "Sandbox", "TransferFailed"]
