"""The supervisor, the process that hosts Ray and keeps a pool's daemons alive, and commands' hold on it."""
