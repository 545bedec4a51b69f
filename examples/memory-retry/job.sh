#!/bin/sh
# Stands in for a program that needs $1 MB: it fails in a slot with less.
memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
if [ "$memory" -lt "$1" ]; then
    echo "out of memory: $1 MB needed, $memory MB in this slot" >&2
    exit 1
fi
echo "done, in a slot of $memory MB"
