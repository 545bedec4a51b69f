"""The Metrics service: a daemon's own figures, and those of its process."""

import psutil

from condorlet.proto.common_pb2 import Empty
from condorlet.proto.internal.metrics_pb2 import Readings
from condorlet.runtime.daemon.context import Service
from condorlet.runtime.daemon.metrics import metric


class MetricsService:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def read(self, _request: Empty) -> Readings:
        process = psutil.Process()
        cpu = process.cpu_times()
        own = [
            metric("process_cpu_seconds_total", "CPU time that the daemon has used.", cpu.user + cpu.system),
            metric("process_resident_bytes", "The daemon's memory.", process.memory_info().rss),
            metric("process_open_files", "The daemon's file descriptors.", process.num_fds()),
            metric("process_start_time_seconds", "When its process started.", process.create_time()),
        ]
        return Readings(metrics=[*own, *self._service.metrics()])
