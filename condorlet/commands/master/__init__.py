"""HTCondor's commands for its master: condor_master, condor_on, condor_off, condor_restart and condor_who."""
