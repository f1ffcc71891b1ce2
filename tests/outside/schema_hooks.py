"""Keeps a generated request from giving the ledger an outside address to call."""

import schemathesis


def on_loopback(value):
    if isinstance(value, dict):
        is_address = {"url", "handoff_gate"}.__contains__
        return {
            name: "http://127.0.0.1:1/" if is_address(name) and isinstance(inner, str) else on_loopback(inner)
            for name, inner in value.items()
        }
    return value


@schemathesis.hook
def before_call(ctx, case, kwargs):
    case.body = on_loopback(case.body)
