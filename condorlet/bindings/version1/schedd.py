"""Version 1's `Schedd`, `Submit` and `Transaction`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from condorlet import classad as own
from condorlet.bindings import ads, schedd, submit
from condorlet.bindings.enums import JobAction, QueryOpt, TransactionFlag
from condorlet.bindings.errors import HTCondorException, Unsupported, reported_as, require
from condorlet.bindings.job_spec import JobSpec
from condorlet.bindings.lacking import with_lacking
from condorlet.bindings.version1.ads import ClassAd, older, older_methods
from condorlet.bindings.version1.errors import htcondor_errors
from condorlet.classad.values import from_bytes
from condorlet.lang.submit import Description
from condorlet.lang.submit.jobs import Cluster

Items = Iterable[str] | Iterable[Mapping[str, object]]


def _text(value: object) -> str:
    """Version 1 takes any value for a command or an item."""
    if isinstance(value, bytes):
        return from_bytes(value)
    if isinstance(value, ads.ClassAd | ads.ExprTree):
        return repr(value)
    return "undefined" if value is None else str(value)


def _key(name: str) -> str:
    require(name, str, "a submit command's name")
    return f"MY.{name[1:]}" if name.startswith("+") else name


def _itemdata(items: Items | None) -> Any:
    if items is None:
        return None
    return ({key: _text(item[key]) for key in item} if isinstance(item, Mapping) else item for item in items)


@with_lacking
@older_methods(htcondor_errors)
class Submit(submit.Submit):
    """Submit commands. `+Name` is kept as `MY.Name`, and a value need not be a str."""

    def __init__(self, input: str | Mapping[str, object] | None = None, **kwargs: object) -> None:
        super().__init__(input if isinstance(input, str) else None)
        for name, value in {**({} if isinstance(input, str) else dict(input or {})), **kwargs}.items():
            self[name] = value

    def __getitem__(self, key: str) -> str:
        return super().__getitem__(_key(key))

    def __setitem__(self, key: str, value: object) -> None:
        super().__setitem__(_key(key), _text(value))

    def __delitem__(self, key: str) -> None:
        del self._macros.definitions[_key(key).lower()]

    def __str__(self) -> str:
        return super().__str__().removesuffix("queue\n" if not self.getQArgs() else "\n")

    @staticmethod
    def from_dag(filename: str, options: dict[str, int | bool | str] | None = None) -> Submit:
        with htcondor_errors():
            made = submit.Submit.from_dag(filename, options)
        twin = Submit()
        vars(twin).update(vars(made))
        return twin

    def queue(self, txn: Transaction, count: int = 0, ad_results: list[ClassAd] | None = None) -> int:
        """Add a cluster to the transaction, and return its id. A `count` replaces its statement."""
        require(txn, Transaction, "txn")
        return txn._add(self, count, None, None if count else self, ad_results).cluster()

    def queue_with_itemdata(
        self, txn: Transaction, count: int = 1, itemdata: Items | None = None, spool: bool = False
    ) -> schedd.SubmitResult:
        require(txn, Transaction, "txn")
        if spool:
            raise Unsupported("htcondor.Submit.queue_with_itemdata(spool=True)")
        return txn._add(self, count, _itemdata(itemdata), None, None)


class _Made(NamedTuple):
    """A cluster that has its id and its jobs, and is not yet queued."""

    description: Description
    cluster: Cluster
    jobs: list[own.ClassAd]


class _Reserved(Description):
    """Clusters that are made already, as one description. Made again, `$RANDOM_INTEGER` would differ."""

    def __init__(self, parts: list[_Made]) -> None:
        first = parts[0].description
        super().__init__(first.statements, first.submission)
        self._parts = parts
        self.cluster_sizes = [len(part.jobs) for part in parts]

    def clusters(self, new_cluster_id: Callable[[], int]) -> Iterator[Cluster]:
        for _, cluster, jobs in self._parts:
            cluster.jobs = self._watched(iter(jobs))
            yield cluster


class Transaction:
    """Clusters that are queued together as the `with` block ends, or not at all if it raises.

    Actions and edits are no part of it: they take effect at once.
    """

    def __init__(self, owner: Schedd) -> None:
        self._schedd = owner
        self._parts: list[_Made] = []
        self._has_dag = self._is_over = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        parts, self._parts, self._is_over = self._parts, [], True
        if failure or not parts:
            return
        pool = self._schedd._pool
        with htcondor_errors(), reported_as(HTCondorException):
            _result, remarks = self._schedd._send(
                _Reserved(parts), False, () if self._has_dag else pool.outcomes
            )
            pool.settle()
        for remark in (*(each for part in parts for each in part.description.warnings), *remarks):
            warnings.warn(remark, stacklevel=2)

    def _add(
        self, commands: Submit, count: int, items: Any, holder: Submit | None, results: list[ClassAd] | None
    ) -> schedd.SubmitResult:
        if self._is_over:
            raise ValueError("the transaction has ended")
        with reported_as(HTCondorException):
            jobs = submit.describe(commands, count, items, holder, self._schedd._pool)
            if not jobs.cluster_sizes:
                raise ValueError("the queue statement asks for no job")
            if (client := self._schedd._client()).is_remote:
                jobs.spool(owner=client.whoami().name)  # now, since the id comes with word of any shared disk
            cluster = next(client.clusters_of(jobs))
            made = list(cluster.jobs)
        if results is not None:
            results += (ClassAd._of(job.flattened()) for job in made)
        self._parts.append(_Made(jobs, cluster, made))
        self._has_dag |= commands._dag is not None
        return schedd.SubmitResult(cluster.id, len(made), ClassAd._of(cluster.ad.copy()), False)


@with_lacking
@older_methods(htcondor_errors)
class Schedd(schedd.Schedd):
    """A pool's schedd."""

    def transaction(
        self, flags: TransactionFlag = TransactionFlag.Default, continue_txn: bool = False
    ) -> Transaction:
        if continue_txn:
            raise Unsupported("htcondor.Schedd.transaction(continue_txn=True)")
        return Transaction(self)

    def submit(  # type: ignore[override]
        self,
        description: submit.Submit,
        count: int = 1,
        spool: bool = False,
        ad_results: list[ClassAd] | None = None,
        itemdata: Items | None = None,
    ) -> schedd.SubmitResult:
        """Queue `count` jobs for each item. The description's own queue statement does not count."""
        if isinstance(description, ads.ClassAd) or ad_results is not None:
            raise Unsupported("a ClassAd as the description, and ad_results, in htcondor.Schedd.submit")
        result = super().submit(description, count, spool, _itemdata(itemdata))
        older(result.clusterad())
        return result

    def query(
        self,
        constraint: object = "true",
        projection: list[str] = [],  # noqa: B006  (only read)
        callback: Callable[[Any], Any] | None = None,
        limit: int = -1,
        opts: QueryOpt = QueryOpt.Default,
        *,
        attr_list: list[str] | None = None,
    ) -> list[Any]:
        constraint = (
            "true" if constraint is None or (isinstance(constraint, str) and not constraint) else constraint
        )
        given = callback and (lambda ad: callback(older(ad)))
        return super().query(constraint, attr_list or projection, given, limit, opts)

    def xquery(
        self,
        constraint: object = "true",
        projection: list[str] = [],  # noqa: B006  (only read)
        limit: int = -1,
        opts: QueryOpt = QueryOpt.Default,
        name: str | None = None,
        *,
        requirements: object = None,
    ) -> Iterator[ClassAd]:
        """As `query`, as an iterator. `requirements` is the older name of `constraint`."""
        return iter(
            self.query(constraint if requirements is None else requirements, projection, None, limit, opts)
        )

    def history(  # type: ignore[override]
        self,
        constraint: object = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: str | int | ads.ExprTree | None = None,
        *,
        requirements: object = None,
    ) -> Iterator[ClassAd]:
        wanted = constraint if requirements is None else requirements
        return map(older, super().history(wanted, projection, match, since))

    def jobEpochHistory(self, *arguments: Any, **keywords: Any) -> Iterator[ClassAd]:  # type: ignore[override]
        return map(older, super().jobEpochHistory(*arguments, **keywords))

    def act(
        self, action: JobAction, job_spec: JobSpec, reason: str | tuple[str, int] | None = None
    ) -> ads.ClassAd:
        """Unlike version 2, this keeps a reason that is only text."""
        return super().act(action, job_spec, (reason, 0) if isinstance(reason, str) else reason)
