"""What the four daemons share: what each is handed, how it advertises itself, how it does background work."""
