"""condorlet revoke: end tokens that a shared pool has given out."""

from collections.abc import Iterator
from functools import partial

from condorlet.commands.access.administration import access_of, issued
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.commands.options.selection import POOL_FLAG, chosen_pool
from condorlet.errors import CondorletError
from condorlet.proto.access_pb2 import TokenId, TokenRecord
from condorlet.runtime.security.tokens import same_identity

USAGE = Usage(
    "condorlet revoke",
    "[<id>]... [--identity <name>]... [--dir <folder> | --pool <host>]",
    [Flag("i|dentity", "<name>", "Every token of this person or node"), pool_flags.DIR, POOL_FLAG],
)

_LISTS = "Nothing was revoked. `condorlet tokens` lists them."


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if not (arguments.words or "identity" in arguments):
        raise USAGE.error("give a token's id, or --identity")
    if any(len(word) > 100 for word in arguments.words):
        raise USAGE.error("give a token's id, which `condorlet tokens` shows, and not the token")
    client = chosen_pool(arguments)
    access = access_of(client)
    chosen = {record.id: record for record in _chosen(arguments, issued(client))}
    own = client.session.token_id if client.session else None
    # The token that makes these calls must be the last to go.
    for record in sorted(chosen.values(), key=lambda record: record.id == own):
        if record.revoked:
            print(f"Token {record.id} of {record.name} was revoked before.")
        else:
            client.retry(partial(access.revoke_token, TokenId(id=record.id)))
            print(f"Revoked token {record.id} of {record.name} ({', '.join(record.levels)}).")
    return 0


def _chosen(arguments: Arguments, records: list[TokenRecord]) -> Iterator[TokenRecord]:
    for id in arguments.words:
        if not (found := [record for record in records if record.id == id]):
            is_name = any(same_identity(record.name, id) for record in records)
            hint = f"\n  To end all the tokens of that name: condorlet revoke --identity {id}" * is_name
            raise CondorletError(f'The pool has given out no token with the id "{id}".\n  {_LISTS}{hint}')
        yield from found
    for name in arguments.values("identity"):
        if not (found := [record for record in records if same_identity(record.name, name)]):
            raise CondorletError(f'The pool has given out no token to "{name}".\n  {_LISTS}')
        yield from [record for record in found if not record.revoked] or found
