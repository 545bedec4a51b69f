"""The submit side of file transfer: sends input, puts output in place, keeps checkpoints."""

from condorlet.schedd.files.service import FileService

__all__ = ["FileService"]
