"""The pool's RPCs: the .proto files, and the stubs that `make stubs` generates from them."""
