"""The status page and the metrics of a real head, over HTTPS. tests/lab looks at it in a browser."""

import html
import http.client
import re
import ssl
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from condorlet.pool.web.site import Site
from condorlet.pool.web.views import ROWS
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.security import Private
from support.pools import HELD, RUNNING
from support.shared import Head

MARKUP = "<img src=x onerror='alert(1)'>{{7*7}}&lt;"
DOCS = Path(__file__).parents[3] / "docs/monitoring.md"


@pytest.fixture(scope="module")
def head(ray_host, tmp_path_factory):
    """Cluster 1 is done, 2 runs, 3 is held and 4 fits nowhere."""
    head = Head(ray_host, tmp_path_factory.mktemp("status"))
    try:
        head.up()
        head.join("alpha", "MACHINE_RESOURCE_Licences = 2")
        head.finish(head.submit("executable = /bin/false\nmax_retries = 1\nqueue"))
        head.reach(head.submit("executable = /bin/sleep\narguments = 600\nrequest_cpus = 3\nqueue"), RUNNING)
        head.submit(f"executable = /bin/true\nbatch_name = {MARKUP}\nrequest_cpus = 99\nqueue {ROWS + 1}")
        head.run("condor_hold", 3, "-reason", MARKUP)
        head.reach(3, HELD)
        head.submit("executable = /bin/true\nrequest_memory = 1T\nqueue")
        head.until(lambda: head.status("JobId", "JobId isnt undefined"))
        yield head
    finally:
        head.close()


@pytest.fixture(scope="module")
def reader(head):
    return head.authority().issue("ann", Level.READ).text


def fetch(head, path, token=None, form=None, **headers):
    trusting = ssl.create_default_context(cafile=head.folder.secrets / "ca.crt")
    trusting.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = http.client.HTTPSConnection(head.host, head.port + 3, context=trusting)
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    if form is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def words(response):
    assert response.status == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def test_every_route_but_the_sign_in_needs_a_token_that_may_read(head):
    routes = {route.resource.canonical for route in Site(Private("x"), {}).application().router.routes()}
    paths = [path.format(name="alpha", id="1.0") for path in routes - {"/login", "/logout", "/style.css"}]
    authority = head.authority()
    revoked = authority.issue("bob", Level.READ)
    authority.revoke(revoked.id)
    weak = authority.issue("bob", Level.WRITE).text
    for path in paths:
        tokens = (None, "nonsense", revoked.text, weak, head.key.read_text().strip())
        assert [fetch(head, path, token).status for token in tokens] == [401, 401, 401, 403, 403], path
    assert "/metrics" in paths
    assert "Authorization: Bearer" in fetch(head, "/metrics", None).text


def test_the_overview_and_a_node_show_what_is_in_use(head, reader):
    head.until(lambda: f"1 running 1 idle {ROWS + 1} held" in words(fetch(head, "/", reader)))
    assert "alpha busy 1 3 of 4" in words(fetch(head, "/", reader))
    node = fetch(head, "/nodes/alpha", reader)
    assert ("Licences 0 of 2" in words(node), 'href="/jobs/2.0"' in node.text) == (True, True)


def test_the_queue_comes_a_page_at_a_time(head, reader):
    first = fetch(head, "/queue?status=held", reader).text
    following = html.unescape(re.search(r'rel="next" href="(.*?)"', first)[1])
    second = fetch(head, f"/queue{following}", reader).text
    assert re.findall(r"/jobs/([\d.]+)", first + second) == [f"3.{proc}" for proc in range(ROWS + 1)]
    assert 'rel="next"' not in second
    assert re.findall(r"/jobs/([\d.]+)", fetch(head, "/history", reader).text) == ["1.0"]


def test_a_jobs_page_has_its_attempts_and_its_reasons(head, reader):
    done = fetch(head, "/jobs/1.0", reader)
    assert done.text.count('<rect class="failed"') == 2
    assert "exit 1, to be retried" in words(done)
    assert "OnExitRemove = " in words(done)
    assert re.search(r"Why it is idle .*Memory", words(fetch(head, "/jobs/4.0", reader)))


def test_users_text_stays_text(head, reader):
    asked = quote(MARKUP + '" || true || "')
    for path in ("/queue", "/jobs/3.0", f"/queue?owner={asked}", f"/nodes/{asked}", f"/jobs/{asked}"):
        page = fetch(head, path, reader)
        assert ("<img" in page.text, MARKUP in html.unescape(page.text)) == (False, True), path
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "No job matches" in words(fetch(head, f"/queue?owner={asked}", reader))
    assert "<img" not in fetch(head, f"/login?then={asked}").text


@pytest.mark.parametrize(
    "path", ["/jobs/99.0", "/jobs/" + "9" * 30 + ".0", "/nodes/beta", "/x", "/queue?after=x"]
)
def test_what_does_not_exist_is_not_found(head, reader, path):
    assert fetch(head, path, reader).status == 404


def test_a_browsers_cookie_is_not_the_token_and_ends_with_it(head):
    token = head.authority().issue("cy", Level.READ)

    def sign_in(then):
        response = fetch(head, "/login", form={"token": token.text, "then": then})
        return response.headers["Location"], response.headers["Set-Cookie"].partition(";")[0]

    assert [sign_in(then)[0] for then in ("/jobs/1.0", "//example.org", "https://x")] == [
        "/jobs/1.0",
        "/",
        "/",
    ]
    first, second = sign_in("/")[1], sign_in("/")[1]
    assert fetch(head, "/", first.partition("=")[2]).status == 401
    assert fetch(head, "/logout", form={"x": ""}, Cookie=first, Origin="https://example.org").status == 403
    assert "cy Sign out" in words(fetch(head, "/", Cookie=first))
    fetch(head, "/logout", form={"x": ""}, Cookie=first)
    assert [fetch(head, "/", Cookie=cookie).status for cookie in (first, second)] == [401, 200]
    head.authority().revoke(token.id)
    assert "has been revoked" in fetch(head, "/", Cookie=second, Accept="text/html").text


def test_every_daemon_gives_the_metrics_that_the_manual_lists(head, reader):
    samples = [
        sample
        for family in text_string_to_metric_families(fetch(head, "/metrics", reader).text)
        for sample in family.samples
    ]

    def values(name, by, **labels):
        wanted = (s for s in samples if s.name == f"condorlet_{name}" and labels.items() <= s.labels.items())
        return {sample.labels[by]: sample.value for sample in wanted if sample.value}

    assert {s.name for s in samples} == set(re.findall(r"^\| `(condorlet_\w+)`", DOCS.read_text(), re.M))
    assert values("up", "daemon") == {"collector": 1, "negotiator": 1, "schedd": 1, "alpha": 1}
    assert values("jobs", "status") == {"idle": 1, "running": 1, "held": ROWS + 1}
    assert values("job_events_total", "kind", kind="placed") == {"placed": 3}
    assert values("node_resources", "daemon", resource="Memory") == {"alpha": 16 << 30}
    assert values("node_resources_claimed", "daemon", resource="Cpus") == {"alpha": 3}
    assert values("ads", "type", type="Machine") == {"Machine": 2}
    assert values("matches_total", "daemon")["negotiator"] >= 2
