"""Who has used what, and what each submitter and group is entitled to."""
