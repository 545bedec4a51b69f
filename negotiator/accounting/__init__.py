"""Who has used what, and what each submitter and group is entitled to.

`accountant` keeps usage and priorities over time, and `store`, the only I/O here, saves them. `ledger` and
`shares` last for one plan: the first counts what is in use, and the second checks it against fair shares,
quotas and concurrency limits. Nothing here imports `matching`.
"""
