"""The pipeline's two tasks. Each makes one small dataset."""

import time
from pathlib import Path

from lsst.pipe.base import PipelineTask, PipelineTaskConfig, PipelineTaskConnections, Struct
from lsst.pipe.base.connectionTypes import Input, Output


class MeasureConnections(PipelineTaskConnections, dimensions=()):
    image = Input(name="image", storageClass="StructuredDataDict")
    catalog = Output(name="catalog", storageClass="StructuredDataDict")


class MeasureConfig(PipelineTaskConfig, pipelineConnections=MeasureConnections):
    pass


class Measure(PipelineTask):
    """Needs more memory than it first asks for."""

    ConfigClass = MeasureConfig
    _DefaultName = "measure"

    def run(self, image):
        pixels = b"x" * (image["megabytes"] << 20)
        time.sleep(3)  # the work
        return Struct(catalog={"flux": len(pixels) >> 20})


class SelectConnections(PipelineTaskConnections, dimensions=()):
    catalog = Input(name="catalog", storageClass="StructuredDataDict")
    selection = Output(name="selection", storageClass="StructuredDataDict")


class SelectConfig(PipelineTaskConfig, pipelineConnections=SelectConnections):
    pass


class Select(PipelineTask):
    """Fails until threshold.txt, beside this file, holds a number."""

    ConfigClass = SelectConfig
    _DefaultName = "select"

    def run(self, catalog):
        threshold = int(Path(__file__).with_name("threshold.txt").read_text())
        return Struct(selection={"is_bright": catalog["flux"] > threshold})
