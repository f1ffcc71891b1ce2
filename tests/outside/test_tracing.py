"""A task as one trace, read by a receiver that uses the official OTLP definitions."""

import gzip
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from conftest import BINARY, RESULT, packet

MARKER = "a-users-own-words"
CALLER_TRACE, CI_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736", "0af7651916cd43dd8448eb211c80319c"


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Export)
        self.changed = threading.Condition()
        self.spans, self.bodies, self.services, self.refused, self.is_down = {}, b"", set(), 0, False

    def until(self, holds):
        with self.changed:
            assert self.changed.wait_for(holds, timeout=60), sorted(span.name for span in self.spans.values())

    def named(self, name, trace=None):
        return [span for span in self.spans.values() if span.name == name and trace in (None, span.trace_id.hex())]


class Export(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["x-api-key"]) == ("/v1/traces", "k")
        body = gzip.decompress(self.rfile.read(int(self.headers["content-length"])))
        with self.server.changed:
            self.send_response(500 if self.server.is_down else 200)
            self.server.refused += self.server.is_down and b"wait " in body
            for resource in [] if self.server.is_down else ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.bodies += body
                self.server.services.add(attributes(resource.resource)["service.name"])
                self.server.spans |= {span.span_id: span for scope in resource.scope_spans for span in scope.spans}
            self.server.changed.notify_all()
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def attributes(owner):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in owner.attributes}


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def variables(receiver):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-api-key=k",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }


def test_a_task_reads_as_one_trace(receiver, admin, frontend, backend, tmp_path):
    ci = admin.token_for("ci")
    frontend.http.headers["traceparent"] = f"00-{CALLER_TRACE}-00f067aa0ba902b7-01"
    ci.http.headers["traceparent"] = f"00-{CI_TRACE}-b7ad6b7169203331-01"
    backend.http.headers["taskledger-instance"] = MARKER
    frontend.call("POST", "/tasks", packet(task_id="t", goal=MARKER, labels={MARKER: MARKER}, known_facts=[MARKER]))
    assert frontend.http.get(f"/tasks/{MARKER}").status_code == 404
    backend.send("t", "accept")
    backend.send("t", "ask", question=MARKER)
    frontend.send("t", "resume", answer=MARKER)
    answer = json.dumps(RESULT | {"command": "submit-result", "summary": MARKER})
    runner = [BINARY, "--ledger", admin.url, "--token", backend.token, "--instance", MARKER, "work", "--once"]
    subprocess.run([*runner, "--", "echo", answer], check=True, env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)})
    failing = f'<testsuite><testcase name="{MARKER}"><failure message="{MARKER}"/></testcase></testsuite>'
    for report in failing, "<testsuite><testcase/></testsuite>":
        ci.http.post(f"/reports?commit=4d7e9b1&name={MARKER}&ref={MARKER}", content=report).raise_for_status()
    frontend.send("t", "retest", passed=True, tested="4d7e9b1", criteria_met=["C1"], reason=MARKER)
    trace = frontend.task("t")["trace_id"]
    receiver.until(lambda: receiver.named("task", trace))
    ci.call("POST", "/deployments", {"commit": "4d7e9b1", "ref": MARKER})
    receiver.until(lambda: receiver.named("deployment", trace) and receiver.named("deployed", CI_TRACE))

    spans = sorted(
        (s for s in receiver.spans.values() if s.trace_id.hex() == trace), key=lambda s: s.end_time_unix_nano
    )
    tree = [(span.name, span.parent_span_id and receiver.spans[span.parent_span_id].name or None) for span in spans]
    assert sorted(tree, key=str) == sorted(
        [
            ("task", None),
            ("wait acceptance", "task"),
            ("stint backend-agent", "task"),
            ("wait answer", "stint backend-agent"),
            ("agent run", "stint backend-agent"),
            ("commit", "stint backend-agent"),
            ("wait retest", "stint backend-agent"),
            ("ci report", "commit"),
            ("ci report", "commit"),
            ("deployment", "commit"),
        ],
        key=str,
    )
    [root], [run], [commit] = (receiver.named(name, trace) for name in ("task", "agent run", "commit"))
    assert CALLER_TRACE in [link.trace_id.hex() for link in root.links]
    assert root.start_time_unix_nano < run.start_time_unix_nano < run.end_time_unix_nano < root.end_time_unix_nano
    assert attributes(run)["process.exit.code"] == 0 and attributes(commit)["vcs.ref.head.revision"] == "4d7e9b1"
    reports = [span for span in spans if span.name == "ci report"]
    assert [(span.status.code, span.links[0].trace_id.hex()) for span in reports] == [(2, CI_TRACE), (0, CI_TRACE)]
    [create] = receiver.named("create", CALLER_TRACE)
    assert create.parent_span_id.hex() == "00f067aa0ba902b7" and attributes(create)["taskledger.task.id"] == "t"
    assert "not_found" in [attributes(span)["taskledger.outcome"] for span in receiver.named("show", CALLER_TRACE)]
    assert MARKER.encode() not in receiver.bodies and receiver.services == {"taskledger"}


def test_a_tasks_spans_outlast_an_outage_of_the_receiver(receiver, frontend, backend):
    receiver.is_down = True
    frontend.call("POST", "/tasks", packet(task_id="t"))
    backend.send("t", "accept")
    receiver.until(lambda: receiver.refused > 1)
    receiver.is_down = False
    receiver.until(lambda: receiver.named("wait acceptance"))
