"""URLs, transfer plug-ins, and the programs that a site runs on its nodes."""

import contextlib
import http.server
import threading

from acceptance.probes import MOVE, outcome
from support.scenarios import scenario


@contextlib.contextmanager
def web_server(pool):
    """Serves the folder "web" on loopback, and stores what is PUT there."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=pool.work / "web")

        def do_PUT(self):
            (pool.work / "web" / self.path.lstrip("/")).write_bytes(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            self.send_response(201)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@scenario()
def files_by_url(pool):
    pool.write("web/table.txt", "1 2 3\n")
    pool.write("job.sh", "#!/bin/sh\ncat table.txt; echo 6 >sum\n")
    with web_server(pool) as site:
        base = f"executable = job.sh\n{MOVE}"
        files = f'transfer_input_files = {site}/table.txt\ntransfer_output_remaps = "sum = {site}/sum"\n'
        good = pool.submit(f"{base}output = out\n{files}queue")
        bad = pool.submit(f"{base}transfer_input_files = {site}/absent.txt\nqueue")
        unknown = pool.submit(f"{base}transfer_input_files = nosuch://x/table.txt\nqueue")
        return {
            "good": outcome(pool, good, "JobStatus ExitCode"),
            "out": pool.read("out"),
            "stored": pool.read("web/sum"),
            "bad": outcome(pool, bad, "JobStatus HoldReasonCode HoldReasonSubCode NumJobStarts"),
            "unknown": pool.queue("JobStatus NumShadowStarts", unknown),
        }


@scenario()
def job_brings_its_own_transfer_plugin(pool):
    pool.write(
        "plugin.py",
        r"""
        #!@PYTHON@
        import re, sys
        if "-classad" in sys.argv:
            print('MultipleFileSupport = true\nPluginType = "FileTransfer"')
            print('SupportedMethods = "word"\nPluginVersion = "1"')
            sys.exit()
        asked = open(sys.argv[sys.argv.index("-infile") + 1]).read()
        with open(sys.argv[sys.argv.index("-outfile") + 1], "w") as report:
            for ad in asked.split("]"):
                fields = {key.lower(): value for key, value in re.findall(r'(\w+) = "([^"]*)"', ad)}
                if "url" in fields:
                    open(fields["localfilename"], "w").write(fields["url"] + "\n")
                    report.write('[ TransferSuccess = true; TransferUrl = "%(url)s"; ' % fields)
                    report.write('TransferFileName = "%(localfilename)s" ]\n' % fields)
    """,
    )
    cluster = pool.submit(
        f"executable = /bin/cat\narguments = red\noutput = out\n{MOVE}"
        "transfer_plugins = word=plugin.py\ntransfer_input_files = word://list/red\nqueue"
    )
    return {"job": outcome(pool, cluster, "JobStatus ExitCode"), "out": pool.read("out")}


@scenario("USER_JOB_WRAPPER = $(LOCAL_DIR)/../work/wrapper.sh")
def site_wraps_every_job(pool):
    pool.write("wrapper.sh", '#!/bin/sh\nexport SITE=north\nexec "$@"\n')
    pool.write("job.sh", '#!/bin/sh\necho "$SITE $1"\nexit 3\n')
    cluster = pool.submit("executable = job.sh\narguments = word\noutput = out\nqueue")
    return {"job": outcome(pool, cluster, "JobStatus ExitCode"), "out": pool.read("out")}


@scenario("""
    STARTD_CRON_JOBLIST = health
    STARTD_CRON_health_EXECUTABLE = /bin/cat
    STARTD_CRON_health_ARGS = $(LOCAL_DIR)/../work/health
    STARTD_CRON_health_PERIOD = 1s
    START = NodeIsHealthy =?= true
""")
def health_check_opens_the_node(pool):
    pool.write("health", "NodeIsHealthy = false\n")
    cluster = pool.submit("executable = /bin/true\nqueue")
    pool.until(lambda: pool.status("NodeIsHealthy") == ["false"])
    waiting = pool.steady(lambda: pool.queue("JobStatus", cluster))
    pool.write("health", "NodeIsHealthy = true\n")
    return {"unhealthy": waiting, "healthy": pool.finish(cluster)}


@scenario("MACHINE_RESOURCE_INVENTORY_Seats = /bin/echo DetectedSeats = 3")
def resource_found_by_a_script(pool):
    return {"seats": pool.status("Seats TotalSeats")}
