"""Make the data repository ./repo, with the pipeline's one input."""

from lsst.daf.butler import Butler, DatasetType

with Butler.from_config(Butler.makeRepo("repo"), run="raw") as butler:
    image = DatasetType("image", (), "StructuredDataDict", universe=butler.dimensions)
    butler.registry.registerDatasetType(image)
    butler.put({"megabytes": 500}, image)
