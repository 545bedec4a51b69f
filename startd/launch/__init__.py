"""One attempt of a job, from its input to its output, as real processes or as a scripted outcome."""
