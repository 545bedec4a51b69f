"""A pool's record of its restores, which tells the jobs that each has lost."""

from typing import NamedTuple

from condorlet.client.folder import PoolFolder
from condorlet.runtime.files import reading_versioned, write_versioned

FORMAT = 1


class Restore(NamedTuple):
    backed_up: float
    restored: float
    """By the pool's clock, as far as the folder knew it. That clock dates the events of a user log."""
    first_skipped: int
    last_skipped: int
    """The numbers between the backup's last cluster and the first after the restore."""
    reserved: list[int]
    """The clusters whose submits were under way at the backup."""

    def has_lost(self, cluster: int, submitted: float) -> bool:
        """The time tells the job from one of another pool, whose numbers may be the same."""
        is_unknown = self.first_skipped <= cluster <= self.last_skipped or cluster in self.reserved
        return is_unknown and int(self.backed_up) <= submitted <= self.restored


def read_restores(folder: PoolFolder) -> list[Restore]:
    try:
        with reading_versioned(folder.restores_file, FORMAT, if_damaged="Delete the file.") as found:
            return [Restore(**each) for each in found["restores"]]
    except FileNotFoundError:
        return []


def add_restore(folder: PoolFolder, restore: Restore) -> None:
    restores = [each._asdict() for each in (*read_restores(folder), restore)]
    write_versioned(folder.restores_file, FORMAT, {"restores": restores})
