"""The commands. Each is a module with `main(argv) -> int`, listed in the table in main.py.

    jobs, daemons, pools, access, standalone   the commands, in groups that do not import each other
    output                                     prints ads, as tables or in other formats
    options                                    reads command lines
    lazy_imports                               shortens the start of the commands that make a few calls

They reach a running pool through `condorlet.client`; `pools` and `standalone` also start one, through
`condorlet.pool`. They import neither Ray, the bindings nor the testing kit, and only `check` loads the
daemons' services.
"""
