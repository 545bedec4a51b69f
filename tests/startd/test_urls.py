"""URLs, moved by the built-in plug-in and by others, with servers on loopback."""

import asyncio
import contextlib
import http.server
import os
import shutil
import ssl
import subprocess
import sys
import threading
from urllib.parse import quote

import psutil
import pytest

from condorlet.classad import ClassAd, parse_ads
from condorlet.lang.config import from_text
from condorlet.model.transfer.plan import Plan
from condorlet.model.transfer.urls import without_secrets
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import AnalyzeRequest
from condorlet.startd.launch import scratch
from condorlet.startd.launch.shared_pool import shared_pool_launcher
from support.local import BASE, LocalPool

JOB = "executable = job.sh\nshould_transfer_files = YES\noutput = out\n"
TEXT = b"0123456789"
PLUGIN = f"""#!{sys.executable} -IS
import os, re, sys
if "-classad" in sys.argv:
    sys.exit(print('MultipleFileSupport = true\\nSupportedMethods = "word, term"'))
asked = open(sys.argv[2]).read()
with open("@WORK@/asked", "a") as file:
    print(asked, file=file)
with open(sys.argv[4], "w") as report:
    for url, path in re.findall(r'Url = "(.*?)".*?LocalFileName = "(.*?)"', asked):
        if "silent" in url:
            sys.exit()
        if "-upload" in sys.argv:
            open("@WORK@/uploaded", "a").write(url + " " + open(path).read())
        else:
            open(path, "w").write(url + os.environ.get("WORD_MORE", "") + os.environ.get("OTHER", "") + "\\n")
        report.write(f'[TransferSuccess = {{"bad" not in url}}; TransferUrl = "{{url}}";')
        report.write('TransferError = "boom"]')
sys.exit(3 * ("three" in asked))
"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0][1:]
        server.seen.append((self.path, self.headers["Range"], self.headers["Authorization"]))
        if name == "moved":
            self.answer(302, Location=self.path.partition("?")[2])
        elif name == "absent":
            self.answer(404)
        elif self.headers["Range"]:
            self.answer(206, TEXT[4:], **{"Content-Range": "bytes 4-9/10"})
        elif name in ("cut", "stalls"):
            self.answer(
                200, TEXT[:4], 10, ETag='"1"', **{"Accept-Ranges": "bytes" if name == "cut" else "none"}
            )
            if name == "stalls":
                self.rfile.read(1)
        else:
            self.answer(200, TEXT)

    def do_PUT(self):
        self.server.stored[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.answer(403 if "deny" in self.path else 201)

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(context=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.stored = [], {}
        server.url = f"http{'s' * bool(context)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def web():
    with serving() as server:
        yield server


@pytest.fixture
def pool(tmp_path, request):
    config = getattr(request, "param", "").replace("@", f"{tmp_path}/work")
    pool = LocalPool(tmp_path, config)
    pool.write("word_plugin.py", PLUGIN)
    return pool


def run(pool, lines, script="", until="JobStatus == 5"):
    """The job's ad, once it has left or is as `until` says."""
    pool.write("job.sh", f"#!/bin/sh\n{script}\n")

    async def ended():
        return await pool.queue(until) or await pool.history()

    async def play():
        async with pool:
            await pool.submit(f"{JOB}{lines}\nqueue")
            return (await pool.until(ended))[0]

    return asyncio.run(play())


def codes(job):
    return job["HoldReasonCode"], job["HoldReasonSubCode"]


def test_inputs_arrive_under_htcondors_names_and_do_not_come_back(pool, web):
    urls = f"{web.url}/t.txt?key=a/b, {web.url}/d/a%20b, {web.url.upper()}/up, dav{web.url[4:]}/dav"
    lines = f"transfer_input_files = {urls}\ninput = {web.url}/in\npreserve_relative_paths = true"
    assert run(pool, lines, "cat - t.txt; echo; ls; echo x >up")["ExitCode"] == 0
    assert pool.read("out") == [
        2 * TEXT.decode(),
        "_condor_stdout",
        "a%20b",
        "dav",
        "in",
        "job.sh",
        "t.txt",
        "up",
    ]
    assert sorted(os.listdir(pool.work)) == ["job.sh", "out", "up", "word_plugin.py"]


MAKES = "mkdir -p d/sub; for f in 'a?' d/one d/sub/two; do echo $f >$f; done; >empty; echo hi"


def test_output_goes_to_its_destination_whatever_the_remaps_say(pool, web):
    lines = f"""output_destination = {web.url}/to/?k=1\ntransfer_output_files = a?, d/sub, empty
        transfer_output_remaps = "empty = other" """
    assert run(pool, lines, MAKES)["ExitCode"] == 0
    assert web.stored == {"/to/a%3F?k=1": "a?\n", "/to/sub/two?k=1": "d/sub/two\n", "/to/empty?k=1": ""}
    assert pool.read("out") == ["hi"]


def test_a_file_a_folder_or_the_standard_output_is_remapped_to_a_url(pool, web):
    remaps = f"d/sub = {web.url}/folder; empty = {web.url}/e?k=2; _condor_stdout = {web.url}/out"
    run(pool, f'transfer_output_files = d, empty\ntransfer_output_remaps = "{remaps}"', MAKES)
    assert web.stored == {"/folder/two": "d/sub/two\n", "/e?k=2": "", "/out": "hi\n"}
    assert (os.listdir(pool.work / "d"), pool.read("out")) == (["one"], [])


def test_the_standard_output_cannot_be_remapped_to_a_url_by_its_own_name(pool, web):
    assert codes(run(pool, f'transfer_output_remaps = "out = {web.url}/out"')) == (12, 1)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's node lends accounts")
def test_on_a_shared_pool_plugins_run_as_the_job_does(pool, web):
    pool.launcher = lambda context: shared_pool_launcher(context.folder, pool.config, os.environ, pool.root)
    pool.write("who", '#!/bin/sh\nid -u >u; echo "[TransferSuccess = true]" >$4\n')
    run(
        pool,
        f"transfer_plugins = a=who\ntransfer_input_files = {web.url}/x, a://h/u",
        "stat -c %u x; cat u; id -u",
    )
    assert pool.read("out") == 3 * pool.read("out")[:1] != []
    assert "0" not in pool.read("out")


def test_a_missing_input_holds_the_job_and_no_secret_is_told(pool, web, caplog):
    caplog.set_level("INFO")
    url = web.url.replace("//", "//ann:hush@")
    job = run(pool, f"transfer_input_files = {url}/absent?key=hush\nlog = log")
    assert (*codes(job), job["NumJobStarts"], len(web.seen)) == (13, 256, 0, 1)
    assert job["HoldReason"] == (
        "Transfer input files failure at execution point slot1_1@node1 using protocol http. Details: The "
        f"requested URL returned error: 404 ( URL file = {web.url.replace('//', '//...@')}/absent?... )"
    )
    assert "hush" not in caplog.text + "".join(pool.read("log"))


def test_a_refused_upload_holds_the_job_and_the_rest_is_saved(pool, web):
    job = run(pool, f'transfer_output_remaps = "a = {web.url}/deny; b = {web.url}/b"', "echo 1 | tee a b c")
    assert (codes(job), web.stored["/b"], pool.read("c")) == ((12, 256), "1\n", ["1"])


def test_a_missing_output_is_held_as_it_is_without_a_url(pool, web):
    assert codes(run(pool, f"transfer_output_files = a\noutput_destination = {web.url}")) == (12, 2)


def test_a_broken_download_is_resumed(pool, web):
    run(pool, f"transfer_input_files = {web.url}/cut", "cat cut")
    assert (pool.read("out"), [each[1] for each in web.seen]) == ([TEXT.decode()], [None, "bytes=4-"])


def test_a_stalled_download_is_tried_again_and_then_held(pool, web):
    lines = "+LowSpeedTime = 1\nenvironment = CURL_MAX_RETRY_ATTEMPTS=1"
    job = run(pool, f"transfer_input_files = {web.url}/stalls\n{lines}")
    assert (codes(job), len(web.seen)) == ((13, 256), 2)
    assert "Operation too slow" in job["HoldReason"]


def test_a_redirect_is_followed_without_the_login(pool, web):
    with serving() as other:
        run(
            pool, f"transfer_input_files = {web.url.replace('//', '//a:b@')}/moved?{other.url}/x", "cat moved"
        )
    assert (pool.read("out"), web.seen[0][2], other.seen[0][2]) == ([TEXT.decode()], "Basic YTpi", None)


def test_a_redirect_to_a_file_is_refused(pool, web):
    job = run(pool, f"transfer_input_files = {web.url}/moved?file://{pool.work}/job.sh")
    assert codes(job) == (13, 256)
    assert 'Protocol "file" is not allowed' in job["HoldReason"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_certificate_is_verified(pool, tmp_path, is_trusted):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    pool.config = from_text(BASE, environ={"SSL_CERT_FILE": str(certificate)} if is_trusted else {})
    with serving(context) as server:
        job = run(pool, f"transfer_input_files = {server.url}/x", "cat x")
    if is_trusted:
        assert pool.read("out") == [TEXT.decode()]
    else:
        assert "certificate verify failed" in job["HoldReason"]


def test_a_checkpoint_stays_in_the_spool_and_beats_the_url(pool, web):
    lines = f"transfer_input_files = {web.url}/x\noutput_destination = {web.url}\ncheckpoint_exit_code = 85"
    script = "grep -q a x || { echo a >x; sleep 1; exit 85; }; echo b >>x"
    pool.config = pool.config.followed_by("CLAIM_WORKLIFE = 0")
    assert run(pool, lines, script)["NumShadowStarts"] == 2
    assert (web.stored, len(web.seen)) == ({"/x": "a\nb\n"}, 1)


@pytest.mark.parametrize(
    ("pool", "lines"),
    [
        ("", "transfer_plugins = term, WORD = word_plugin.py"),
        ("FILETRANSFER_PLUGINS = $(FILETRANSFER_PLUGINS), /absent, /bin/echo, @/word_plugin.py", ""),
    ],
    indirect=["pool"],
)
def test_a_plugin_of_the_job_or_the_site_moves_files_both_ways(pool, web, lines):
    lines += f"""\ntransfer_input_files = word://h/a, {web.url}/x, my+term://h/b
        environment = WORD_MORE=!;OTHER=?
        transfer_output_remaps = "c = word://h/c"\n+PluginData = 7"""
    assert run(pool, lines, "cat a b x; echo 1 >c")["ExitCode"] == 0
    assert pool.read("out") == ["word://h/a!", "my+term://h/b!", TEXT.decode()]
    assert pool.read("uploaded") == ["word://h/c 1"]
    assert [[ad["PluginData"] for ad in parse_ads(line)] for line in pool.read("asked")] == [[7, 7], [7]]


@pytest.mark.parametrize("pool", ["FILETRANSFER_PLUGINS = @/old"], indirect=True)
def test_a_plugin_for_single_files_gets_them_as_arguments(pool):
    pool.write(
        "old", """#!/bin/sh\n[ $1 = -classad ] && exec echo 'SupportedMethods = "old"'\necho $1 >$2\n"""
    )
    run(pool, "transfer_input_files = old://h/a, old://h/b", "cat a b")
    assert pool.read("out") == ["old://h/a", "old://h/b"]


@pytest.mark.parametrize(
    ("line", "expected", "reason"),
    [
        (
            "transfer_input_files = word://h/badthree",
            (13, 768),
            "word. Details: boom ( URL file = word://h/bad",
        ),
        ("transfer_input_files = word://h/three", (13, 768), "failed unexpectedly with exit code 3"),
        ('transfer_output_remaps = "a = word://h/bad"', (12, 1), "boom"),
        ("transfer_input_files = word://h/..", (13, 22), "does not end in a file's name"),
    ],
)
def test_a_plugin_that_fails_holds_the_job(pool, line, expected, reason):
    job = run(pool, f"transfer_plugins = word=word_plugin.py\n{line}", ">a")
    assert codes(job) == expected
    assert reason in job["HoldReason"]


@pytest.mark.parametrize(
    ("pool", "lines", "subcode"),
    [
        ("", "transfer_plugins = word=word_plugin.py", -1004),
        ("", "transfer_plugins = word=/etc/passwd", -1003),
        ("STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS = true", "transfer_plugins = word=job.sh", -1002),
        ("STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS = 2", "transfer_plugins = word=job.sh", -1001),
    ],
    indirect=["pool"],
)
def test_a_plugin_that_does_not_work_sends_the_job_back_to_the_queue(pool, lines, subcode):
    job = run(pool, f"{lines}\ntransfer_input_files = word://h/silent", until="VacateReasonCode == 13")
    assert (job["VacateReasonSubCode"], job["JobStatus"] == 5) == (subcode, False)


@pytest.mark.parametrize("pool", ["MAX_FILE_TRANSFER_PLUGIN_LIFETIME = 0.2"], indirect=True)
def test_a_plugin_that_hangs_is_killed(pool):
    job = run(pool, "transfer_plugins = word=job.sh\ntransfer_input_files = word://h/a", "sleep 600")
    assert codes(job) == (13, 62)


def test_a_plugins_report_is_not_read_through_a_link(pool):
    report = pool.write("private", '[TransferSuccess = false; TransferError = "hush"]')
    lines = "transfer_plugins = word=job.sh\ntransfer_input_files = word://h/a"
    job = run(pool, lines, f"ln -sf {report} $4; exit 1", until="VacateReasonCode == 13")
    assert "no valid classads" in job["VacateReason"]


def test_removing_a_job_ends_its_plugin(pool):
    pool.write("job.sh", "#!/bin/sh\nsleep 600 & echo $! >@WORK@/pid; wait\n")

    async def play():
        async with pool:
            cluster = await pool.submit(
                f"{JOB}transfer_plugins = a=job.sh\ntransfer_input_files = a://h/a\nqueue"
            )
            (pid,) = await pool.until(lambda: pool.read("pid"))
            await pool.act("REMOVE", cluster)
            await pool.finish(cluster)
            assert not psutil.pid_exists(int(pid))

    asyncio.run(play())


def test_a_job_whose_scheme_no_node_has_waits_and_is_told_what_to_install(pool):
    async def play():
        async with pool:
            (slot,) = await pool.slots()
            assert slot["HasFileTransferPluginMethods"] == "dav,davs,file,http,https"
            pool.write("job.sh", "#!/bin/sh\n")
            cluster = await pool.submit(f"{JOB}transfer_input_files = osdf:///a/b\nqueue")
            return str(await pool.negotiator.analyze(AnalyzeRequest(job=JobId(cluster=cluster))))

    assert "Install a plug-in for osdf:// URLs" in asyncio.run(play())


def test_the_schedd_is_asked_for_no_url():
    plan = Plan(
        ClassAd({"Iwd": "/w", "TransferInput": "a,https://h/b", "In": "s3://h/c", "TransferPlugins": "s3=p"})
    )
    assert [each.path for each in plan.inputs()] == ["/w/p", "/w/a"]


def test_secrets_are_taken_out_of_a_long_text_in_one_pass():
    """A job chooses this text. A search that began again at each scheme would take hours."""
    text = "://" * 600_000
    assert without_secrets(f"{text} a://h/b?hush a://h/c?") == f"{text} a://h/b?... a://h/c?"


@pytest.mark.parametrize("line", ["transfer_plugins = a={}", '+x509userproxy = "{}"'])
def test_the_node_changes_the_mode_of_no_file_outside_the_sandbox(pool, line):
    """The schedd does not take up a name with "..", so it sends the file that is called `$$([Where])`."""
    (private := pool.write("private", "")).chmod(0o400)
    pool.write("$$([Where])", "#!/bin/sh\n")
    name = f"file:///../{quote(str(private), safe='')}"
    job = run(pool, f'+Where = "{name}"\n{line.format("$$([Where])")}')
    assert private.stat().st_mode & 0o777 == 0o400
    assert "is not a path inside the sandbox" in job["HoldReason"]


@pytest.mark.parametrize("pool", ["STARTD_ENFORCE_DISK_LIMITS = true"], indirect=True)
def test_the_disk_limit_holds_during_a_download(pool, monkeypatch):
    monkeypatch.setattr(scratch, "_DISK_EVERY", 0.01)
    lines = "transfer_plugins = a=job.sh\ntransfer_input_files = a://h/a\nrequest_disk = 1MB"
    job = run(pool, lines, "truncate -s 8M a; sleep 600")
    assert (job["HoldReasonCode"], job["NumJobStarts"]) == (34, 0)


def test_the_transfer_statistics_count_each_protocol(pool, web):
    pool.write("job.sh", "#!/bin/sh\n")

    async def main():
        async with pool:
            await pool.finish(
                await pool.submit(f"{JOB}transfer_input_files = {web.url}/a, {web.url}/b\nqueue")
            )
            return (await pool.history())[0]["TransferInputStats"]

    stats = asyncio.run(main())
    counted = [
        stats[name] for name in ("HTTPFilesCountLastRun", "HTTPSizeBytesTotal", "CedarFilesCountTotal")
    ]
    assert counted == [2, 2 * len(TEXT), 1]
