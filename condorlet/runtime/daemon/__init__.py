"""What the four daemons share: the context that each is handed, its ads, its database and background tasks.

It calls other daemons only through the context's network, and imports no gRPC.
"""
