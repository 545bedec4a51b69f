"""What a shared pool's node can confine its jobs with, and what they are to see of its machine.

    means      chooses between bubblewrap and Landlock, by trying them
    host       finds what to show and to hide of this machine
    devices    the device files of a job, its GPUs among them

It may import `slots` and `starter`.
"""
