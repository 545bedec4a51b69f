"""The status page and the metrics of a head, over HTTPS. tests/lab looks at it in a browser."""

import html
import http.client
import re
import ssl
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from condorlet.pool.web.site import Site
from condorlet.pool.web.views.lists import ROWS
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.security import Private
from support.access import USER, Person
from support.pools import HELD, RUNNING
from support.threaded import threaded_head

MARKUP = "<img src=x onerror='alert(1)'>{{7*7}}&lt;"
DOCS = Path(__file__).parents[3] / "docs/lab/monitoring.md"
DAG = """
    JOB a ok.sub
    JOB <b>&x bad.sub
    RETRY <b>&x 1
    JOB c ok.sub
    JOB d wrong.sub
    JOB e huge.sub
    PARENT a CHILD <b>&x
    PARENT <b>&x CHILD c
"""


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """Cluster 1 has failed, 2 runs, 3 is held, 4 fits nowhere, 5 is suspended, 6 waits for the schedd, 7 is
    held by its policy, 8 has been removed, and 9 has succeeded. 10 is a DAG. node2 is silent."""
    config = "MACHINE_RESOURCE_Licences = 2\nSTART_LOCAL_UNIVERSE = false\nNUM_CPUS = 5"
    with threaded_head(tmp_path_factory.mktemp("status"), config, nodes=2) as head:
        head.silence("node2")
        head.finish(head.submit("executable = /bin/false\nmax_retries = 1\nqueue"))
        head.reach(head.submit("executable = /bin/sleep\narguments = 600\nrequest_cpus = 3\nqueue"), RUNNING)
        head.submit(f"executable = /bin/true\nbatch_name = {MARKUP}\nrequest_cpus = 99\nqueue {ROWS + 1}")
        head.run("condor_hold", 3, "-reason", MARKUP)
        head.reach(3, HELD)
        head.submit("executable = /bin/true\nrequest_memory = 1T\nqueue")
        head.reach(head.submit("executable = /bin/sleep\narguments = 600\nqueue"), RUNNING, "NumJobStarts")
        head.until(lambda: head.queue("NumJobStarts", 5) == ["1"])
        head.run("condor_suspend", 5)
        head.submit("universe = local\nexecutable = /bin/true\nqueue")
        head.reach(
            head.submit("executable = /bin/true\non_exit_hold = true\non_exit_hold_subcode = 7\nqueue"), HELD
        )
        head.run("condor_rm", head.submit(f"executable = /bin/true\nhold = true\nqueue {ROWS + 1}"))
        head.finish(head.submit("executable = /bin/false\nsuccess_exit_code = 1\nbatch_name = Fit(1)\nqueue"))
        for name, lines in (("ok", "true"), ("bad", "false"), ("huge", "true\nrequest_memory = 1T")):
            head.write(f"{name}.sub", f"executable = /bin/{lines}\nqueue\n")
        head.write("wrong.sub", "executable = /bin/true\nuniverse = secret.sh\nqueue\n")
        head.write("flow.dag", DAG)
        head.run("condor_submit_dag", "flow.dag")
        head.until(lambda: head.queue("DAG_NodesFailed", 10) == ["2"])
        head.until(lambda: len(head.status("JobId", 'SlotType == "Dynamic"')) == 2)
        token = head.authority().issue("ann", Level.READ).text
        head.until(lambda: "cannot run" in fetch(head, "/jobs/4.0", token).text)
        yield head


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


def listed(head, path, token):
    """The jobs in a list, over all of its pages."""
    page = fetch(head, path, token).text
    following = re.search(r'rel="next" href="(.*?)"', page)
    here = re.findall(r'<tr id="\w+-([\d.]+)"', page)
    return here + (listed(head, html.unescape(following[1]), token) if following else [])


def test_every_route_but_the_sign_in_needs_a_token_that_may_read(head):
    routes = {route.resource.canonical for route in Site(Private("x"), {}).application().router.routes()}
    public = {"/login", "/logout", "/style.css", "/live.js"}
    paths = [path.format(name="node1", id="1.0", place="queue") for path in routes - public]
    authority = head.authority()
    revoked = authority.issue("bob", Level.READ)
    authority.revoke(revoked.id)
    weak = authority.issue("bob", Level.WRITE).text
    for path in paths:
        tokens = (
            None,
            "nonsense",
            revoked.text,
            weak,
            (head.folder.secrets / "join.key").read_text().strip(),
        )
        assert [fetch(head, path, token).status for token in tokens] == [401, 401, 401, 403, 403], path
    assert "/metrics" in paths
    assert "Authorization: Bearer" in fetch(head, "/metrics", None).text


def test_the_overview_and_a_node_show_what_is_in_use(head, reader):
    overview = words(fetch(head, "/", reader))
    assert f"1 node 1 silent node 2 running 3 idle {ROWS + 2} held 1 suspended" in overview
    assert re.search(f"node1 busy 2 4 of 5 .* node2 silent .* 2 3 {ROWS + 2} 1 {ROWS + 8} ", overview)
    assert "condorlet forget node2" in words(fetch(head, "/nodes/node2", reader))
    node = fetch(head, "/nodes/node1", reader)
    assert ("Licences 0 of 2" in words(node), 'href="/jobs/2.0"' in node.text) == (True, True)


def test_the_queue_and_the_history_come_a_page_at_a_time(head, reader):
    procs = range(ROWS + 1)
    assert fetch(head, "/queue?status=held", reader).text.count('<tr id="') == ROWS
    assert listed(head, "/queue?status=held", reader) == [*(f"3.{proc}" for proc in procs), "7.0"]
    past = head.run("condor_history", "-af:j", "Owner").stdout.splitlines()
    assert listed(head, "/history", reader) == [line.split()[0] for line in past]
    assert sorted(listed(head, "/jobs?q=8", reader)) == sorted(f"8.{proc}" for proc in procs)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("q=3.7", ["3.7"]),
        ("q=fit(", ["9.0"]),
        ("q=SLEEP", ["2.0", "5.0"]),
        ("q=bin", []),
        ("q=false&status=succeeded", ["9.0"]),
        ("q=1&status=failed", ["1.0"]),
        ("q=9&status=failed", []),
        ("q=8.0&status=failed", []),
        ("status=suspended", ["5.0"]),
        ("owner=ann", []),
        ("q=%5C%22%FF", []),
    ],
)
def test_a_search_covers_the_queue_and_the_history(head, reader, query, found):
    assert listed(head, f"/jobs?{query}", reader) == found


def test_a_search_for_a_persons_name_finds_their_jobs(head, reader):
    (owner,) = head.queue("Owner", 5)
    assert listed(head, f"/jobs?q={owner.upper()}&status=suspended", reader) == ["5.0"]


def test_a_list_tells_how_each_job_stands(head, reader):
    assert re.search(r"4.0 cannot run .* 6.0 idle", words(fetch(head, "/queue?status=idle", reader)))
    assert re.search(r"9.0 succeeded .* 1.0 failed \w+ exit 1", words(fetch(head, "/jobs?q=false", reader)))
    assert 'href="/jobs?owner=ann">My jobs' in fetch(head, "/", reader).text
    assert len(listed(head, "/jobs?q=10", reader)) == 5


def test_a_cluster_leads_to_its_one_job_or_to_a_list(head, reader):
    places = [fetch(head, f"/jobs/{cluster}", reader).headers["Location"] for cluster in (1, 3)]
    assert places == ["/jobs/1.0", "/jobs?q=3"]


@pytest.mark.parametrize("scheme", ["bearer", "BEARER", "Bearer "])
def test_the_case_of_the_scheme_does_not_matter(head, reader, scheme, monkeypatch):
    assert fetch(head, "/metrics", Authorization=f"{scheme} {reader}").status == 200
    monkeypatch.setattr(wire, "metadata", lambda token: ((wire.AUTHORIZATION, f"{scheme} {token}"),))
    assert head.queue("ClusterId", 2) == ["2"]


def test_a_jobs_page_has_its_attempts_and_its_reasons(head, reader):
    done = fetch(head, "/jobs/1.0", reader)
    assert done.text.count('<rect class="failed"') == 2
    assert "exit 1, to be retried" in words(done)
    assert "OnExitRemove = " in words(done)
    assert re.search(r"Why it cannot run.*Memory", words(fetch(head, "/jobs/4.0", reader)))
    assert re.search(r"Why it is idle .*START_LOCAL_UNIVERSE", words(fetch(head, "/jobs/6.0", reader)))
    assert re.search(r"Attempts .* exit 0, held \(3/7\).* Story", words(fetch(head, "/jobs/7.0", reader)))


def test_a_dag_shows_why_each_node_failed_or_never_ran_and_links_to_its_jobs(head, reader):
    page = fetch(head, "/jobs/10.0", reader)
    assert "its job exited with 1, and its 1 retry is spent" in words(page)
    assert "c futile never ran: it depends on <b>&x, which failed" in words(page)
    assert re.search(r"e cannot run .* It asks for 1048576 MB", words(page))
    assert 'aria-label="&lt;b&gt;&amp;x: failed"' in page.text
    assert "<b>&x" not in page.text

    links = {html.unescape(link) for link in re.findall(r'href="(/[^"#]*)"', page.text)} - {"/metrics"}
    answers = {link: fetch(head, link, reader) for link in links}
    assert {answer.status for answer in answers.values()} == {200, 303}
    node = words(answers["/jobs/10.0?node=%3Cb%3E%26x"])
    assert re.search(r"this is retry 1 of 1 .* Parents .* a done .* Children .* c futile", node)
    job = fetch(head, answers[f"/jobs/{re.search(r'Jobs ([0-9]+)', node)[1]}"].headers["Location"], reader)
    assert 'href="/jobs/10?node=%3Cb%3E%26x"' in job.text
    assert fetch(head, "/jobs/10?node=c", reader).headers["Location"] == "/jobs/10.0?node=c"


def test_a_dags_summary_counts_the_troubles_that_it_leaves_out(head, reader, monkeypatch):
    assert "And 0 more" not in fetch(head, "/jobs/10.0", reader).text
    monkeypatch.setattr("condorlet.pool.web.views.dag._MOST_TROUBLES", 1)
    head.until(lambda: "And 2 more" in fetch(head, "/jobs/10.0", reader).text)


def test_a_dags_nodes_can_be_picked(head, reader):
    def picked(query):
        return re.findall(r'<tr id="node\?name=(\w+)"', fetch(head, f"/jobs/10.0?{query}", reader).text)

    queries = ("status=futile", "name=A", "box=wide:e", "from=3", "from=x&name=c")
    assert list(map(picked, queries)) == [["c"], ["a"], ["e"], ["d", "e"], ["c"]]


def test_a_login_reads_a_dags_story_but_not_what_quotes_anothers_files(head, tmp_path):
    ann, boss = Person(tmp_path / "ann"), head.authority().issue("boss", USER | Level.ADMINISTRATOR).text
    ann.login(token := head.authority().issue("ann", USER).text)
    story = ann.out("condorlet", "story", 10)
    assert re.search(r"\nc +futile .* it depends on <b>&x, which failed\n", story)
    assert re.search(r"\nd +failed .* its job could not be submitted\n", story)
    assert ["secret.sh" in fetch(head, "/jobs/10.0", each).text for each in (token, boss)] == [False, True]


def test_a_silent_daemon_is_named_and_nothing_is_called_empty(tmp_path):
    with threaded_head(tmp_path) as head:
        token = head.authority().issue("ann", Level.READ).text
        assert "The queue is empty" in words(fetch(head, "/", token))
        head.silence("node1")
        head.silence("schedd")
        overview = words(fetch(head, "/", token))
        assert re.search(r"The schedd does not answer.* \? running", overview)
        assert "empty" not in overview
        for path in ("/queue", "/history", "/jobs/1", "/jobs/1.0"):
            page = fetch(head, path, token)
            assert (page.status, "The schedd does not answer" in page.text) == (503, True)
        head.silence("negotiator")
        head.silence("collector")
        assert re.search("The collector does not .* The negotiator does not", words(fetch(head, "/", token)))


def test_users_text_stays_text(head, reader):
    asked = quote(MARKUP + '" || true || "')
    for path in (
        "/queue",
        "/jobs/3.0",
        f"/queue?owner={asked}",
        f"/jobs?q={asked}",
        f"/nodes/{asked}",
        f"/jobs/{asked}",
    ):
        page = fetch(head, path, reader)
        assert ("<img" in page.text, MARKUP in html.unescape(page.text)) == (False, True), path
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "No job matches" in words(fetch(head, f"/queue?owner={asked}", reader))
    assert "<img" not in fetch(head, f"/login?then={asked}").text


@pytest.mark.parametrize(
    "path",
    [
        "/jobs/99.0",
        "/jobs/99",
        "/jobs/10.0?node=z",
        "/jobs/1.0?node=a",
        "/queue?status=x",
        "/jobs/" + "9" * 30 + ".0",
        "/nodes/beta",
        "/x",
        "/queue?after=x",
    ],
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
    assert values("up", "daemon") == {"collector": 1, "negotiator": 1, "schedd": 1, "node1": 1}
    assert [s.value for s in samples if s.labels["daemon"] == "node2"] == [0]
    assert values("jobs", "status") == {"idle": 3, "running": 2, "held": ROWS + 2, "suspended": 1}
    assert values("job_events_total", "kind", kind="placed") == {"placed": 10}
    assert values("node_resources", "daemon", resource="Memory") == {"node1": 16 << 30}
    assert values("node_resources_claimed", "daemon", resource="Cpus") == {"node1": 4}
    assert values("ads", "type", type="Machine") == {"Machine": 3}
    assert values("matches_total", "daemon")["negotiator"] >= 2
