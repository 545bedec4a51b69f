#!/bin/sh
# Only a job that was killed for its memory is worth another try.
case $1 in
0) exit 0 ;;
137) exit 1 ;;
*) exit 2 ;;
esac
