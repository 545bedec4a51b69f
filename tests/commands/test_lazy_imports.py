"""A short command leaves out the parts of gRPC and protobuf that it never runs, and breaks none of them."""

import os
import subprocess
import sys

import pytest

SLOW = {
    "asyncio",
    "ssl",
    "grpc.aio",
    "google.protobuf.text_format",
    "google.protobuf.internal.python_message",
}


def python(script, *arguments, **options):
    argv = [sys.executable, "-c", script, *arguments]
    return subprocess.run(argv, capture_output=True, text=True, check=True, **options).stdout


def test_submit_and_q_never_import_them(start_pool, tmp_path):
    pool = start_pool()
    (tmp_path / "job.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    script = "import sys; from condorlet.commands.main import main; assert not main(); print(*sys.modules)"
    environment = {**os.environ, "CONDOR_CONFIG": str(pool.folder.config)}
    for command in (["submit", "job.sub"], ["condor_q"], ["q", "-af", "ProcId"]):
        loaded = set(python(script, *command, cwd=tmp_path, env=environment).split())
        assert "grpc" in loaded
        assert not loaded & SLOW


def test_what_was_left_out_works_when_it_is_used_after_all():
    script = """
from condorlet.commands import lazy_imports
lazy_imports.prepare("q")
import asyncio, grpc, logging, sys
from condorlet.runtime.clock import liveness_time
from condorlet.proto.common_pb2 import JobId
assert asyncio.__file__ and "grpc.aio" not in sys.modules

async def main():
    await grpc.aio.insecure_channel("127.0.0.1:1").close()
    return liveness_time()

assert asyncio.run(main()) > 0
print(JobId(cluster=3), logging.Formatter().formatException((KeyError, KeyError(1), None)))
"""
    assert python(script).split() == ["cluster:", "3", "KeyError:", "1"]


@pytest.mark.parametrize(
    "source",
    [
        "import library.spare\ndef answer(): return library.spare.ANSWER",
        "import library.spare\nANSWER = library.spare.ANSWER\ndef answer(): return ANSWER",
        "from library.spare import *\ndef answer(): return ANSWER",
        "import importlib.util\nimportlib.util.find_spec('library.spare')\ndef answer(): return 42",
    ],
)
def test_a_library_works_however_it_gets_at_what_is_left_out(tmp_path, source):
    (library := tmp_path / "library").mkdir()
    (library / "__init__.py").write_text(f"import library.early\n{source}")
    (library / "early.py").write_text("ONE = 1")
    (library / "spare.py").write_text("ANSWER = 42")
    script = """
from condorlet.commands import lazy_imports
lazy_imports._NEEDED, lazy_imports._UNUSED = ["library"], ["library.spare"]
lazy_imports.prepare("q")
import library
print(library.early.ONE, library.answer())
"""
    assert python(script, cwd=tmp_path).split() == ["1", "42"]


def test_grpc_is_imported_as_usual_after_a_first_try_has_failed():
    script = """
import sys
from condorlet.commands import lazy_imports
class Refusing:
    def find_spec(self, name, *_):
        # gRPC looks for this near its end, when its compiled core is loaded.
        if name == "grpc_health":
            sys.meta_path.remove(self)
            raise RuntimeError
sys.meta_path.insert(0, Refusing())
lazy_imports.prepare("q")
assert "grpc" not in sys.modules
import grpc
from concurrent.futures import ThreadPoolExecutor
server = grpc.server(ThreadPoolExecutor(1))
server.add_registered_method_handlers("s", {"m": grpc.unary_unary_rpc_method_handler(lambda data, _: data)})
port = server.add_insecure_port("127.0.0.1:0")
server.start()
with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
    print(channel.unary_unary("/s/m")(b"echo").decode())
server.stop(None)
"""
    assert python(script) == "echo\n"


def test_protobufs_pure_python_fallback_works_where_it_is_the_one_in_use():
    script = """
from condorlet.commands import lazy_imports
lazy_imports.prepare("q")
from condorlet.proto.common_pb2 import JobId
print(type(JobId).__module__, JobId.FromString(JobId(cluster=3).SerializeToString()).cluster)
"""
    environment = {**os.environ, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    assert python(script, env=environment).split() == ["google.protobuf.internal.python_message", "3"]
