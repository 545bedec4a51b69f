#!/bin/sh
# HTCondor's own `htcondor` command: run a job, halt a DAG halfway and finish it, then read the log.
#
#     pip install 'htcondor>=25.14,<25.15'
#     condorlet up && eval "$(condorlet env)"
#     sh tour.sh
set -eu

# Prints the id from "Job 1 was submitted."
submit() {
    said=$(htcondor "$1" submit "$2" 2>&1) || { echo "$said" >&2; return 1; }
    echo "$said" | tr -dc 0-9
}

htcondor ap status

job=$(submit job greet.sub)
condor_wait greet.log "$job"
htcondor job status "$job"

rm -f waiting open
dag=$(submit dag greet.dag)
until [ -e waiting ]; do sleep 0.2; done
htcondor dag halt "$dag"
htcondor dag status "$dag"
touch open
condor_wait greet.dag.dagman.log "$dag"

# The halt left a rescue file, so only the second node runs now.
dag=$(submit dag greet.dag)
condor_wait greet.dag.dagman.log "$dag"
htcondor eventlog read greet.log
htcondor eventlog histogram greet.log
