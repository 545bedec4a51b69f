"""The commands. Each is a module with `main(argv) -> int`, listed in the table in main.py.

    shell                        completion, which reads the other commands' flags
    resident                     runs the short commands in a process that has them imported
    jobs, daemons, master,       the commands, in groups that do not import each other
    pools, access, standalone
    print_format                 reads and prints -print-format files
    output                       prints ads, as tables or in other formats
    options                      reads command lines

They reach a running pool through `condorlet.client`; `pools`, `master` and `standalone` also start one,
through `condorlet.pool`. They import neither Ray, the bindings nor the testing kit, and only those that
use `condorlet.analysis` load the daemons' services.
"""
