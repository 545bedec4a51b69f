"""Small programs for jobs to run. `Pool.write` fills in @WORK@ and @PYTHON@."""

# Appends "<slot memory>" to tries.txt; fails unless the slot has at least $1 MB.
NEEDS_MEMORY = """
    #!/bin/sh
    memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
    echo "$memory" >>@WORK@/tries.txt
    [ "$memory" -ge "$1" ]
"""
# Appends its try's number to tries.txt; exits with its nth argument on the nth try.
EXITS = """
    #!/bin/sh
    touch @WORK@/tries.txt
    done=$(wc -l <@WORK@/tries.txt)
    echo $((done + 1)) >>@WORK@/tries.txt
    shift "$done"
    exit "$1"
"""
# Really touches $1 MB, keeps it for 8 s, then succeeds.
USES_MEMORY = """
    #!@PYTHON@
    import sys, time
    block = b"x" * (int(sys.argv[1]) << 20)
    time.sleep(8)
"""
# Runs until a file named "go" appears in the submit folder.
WAITS = """
    #!/bin/sh
    echo started >>@WORK@/starts.txt
    until [ -e @WORK@/go ]; do sleep 0.2; done
    echo finished
"""
