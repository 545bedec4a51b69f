# A Rubin (LSST) pipeline of two tasks. The first outgrows its memory, and gets twice as much.
# The second fails until you give it a threshold. Needs Python 3.12, with condorlet installed in it.
#
#     pip install lsst-ctrl-bps-htcondor
#     condorlet up --config pool.conf && eval "$(condorlet env)"
#     export DEMO_DIR=$PWD ASTROPY_CONFIG_DIR=$PWD PYTHONPATH=$PYTHONPATH:$PWD
#     export _CONDOR_DAGMAN_MANAGER_JOB_APPEND_GETENV=true    # the jobs need those variables too
#     python make_repo.py
#     bps ping
#     bps submit bps.yaml
#     condor_wait submit/u/*/demo/*/*.dagman.log && bps report --id submit/u/*/demo/*
#     echo 100 > threshold.txt
#     bps restart --id submit/u/*/demo/*

pipelineYaml: pipeline.yaml
project: examples
campaign: demo
computeSite: condorlet

payload:
  payloadName: demo
  butlerConfig: ${DEMO_DIR}/repo
  inCollection: raw
  dataQuery: ""

# The defaults suit a data facility: the final job asks for 16 CPUs and 32 GB.
requestMemory: 512
memoryMultiplier: 2
finalJob:
  requestCpus: 1
  requestMemory: 1024
