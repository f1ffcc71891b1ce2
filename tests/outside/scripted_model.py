"""A model that follows a script, in the dialects of Anthropic, OpenAI and Gemini, on loopback.

A step is {"text": ...}, {"tool": ..., "args": ...}, {"raw": a Responses item}, {"status": ..., "error": ...}, or a
function that gives one. Each request that offers tools takes a step.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tool_named(wanted, names):
    own = (name for name in names if "taskledger" in name and name.endswith("_" + wanted))
    return wanted if wanted in names else next(own, wanted)


def anthropic(step, body, number):
    usage = {"input_tokens": 1000, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    if "tool" in step:
        name = tool_named(step["tool"], [tool["name"] for tool in body["tools"]])
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["args"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = "tool_use" if "tool" in step else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}}
    yield {"type": "message_stop"}


def responses(step, _body, number):
    if "raw" in step:
        item = {"call_id": f"call_{number}"} | step["raw"]
    else:
        content = [{"type": "output_text", "text": step["text"]}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def gemini(step, body, _number):
    names = [function["name"] for tool in body.get("tools", []) for function in tool.get("functionDeclarations", [])]
    call = "tool" in step and {"functionCall": {"name": tool_named(step["tool"], names), "args": step["args"]}}
    content = {"role": "model", "parts": [call or {"text": step["text"]}]}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


def whole_response(step, body, number):
    call = {"type": "function_call", "call_id": f"call_{number}", "name": step.get("tool")}
    text = {"type": "output_text", "text": step.get("text"), "annotations": []}
    message = {"type": "message", "role": "assistant", "id": f"msg_{number}", "status": "completed", "content": [text]}
    item = call | {"arguments": json.dumps(step["args"])} if "tool" in step else message
    return {"id": f"resp_{number}", "object": "response", "model": body["model"], "output": [item]}


def whole_completion(step, body, number):
    function = {"name": step.get("tool"), "arguments": json.dumps(step.get("args"))}
    calls = {"tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}]}
    message = {"role": "assistant", "content": step.get("text")} | (calls if "tool" in step else {})
    return {"id": f"chat_{number}", "model": body["model"], "choices": [{"index": 0, "message": message}]}


UNSTREAMED = {"/v1/responses": whole_response, "/v1/chat/completions": whole_completion}
DIALECTS = {"/messages": anthropic, "/responses": responses, ":streamGenerateContent": gemini}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if self.path in UNSTREAMED and not body.get("stream"):
            whole = UNSTREAMED[self.path](self.server.step_for(body), body, len(self.server.requests))
            return self.reply(200, "application/json", json.dumps(whole))
        dialect = next((found for end, found in DIALECTS.items() if self.path.split("?")[0].endswith(end)), None)
        if not dialect:
            return self.reply(404, "application/json", "{}")
        step = self.server.step_for(body)
        if "status" in step:
            return self.reply(step["status"], "application/json", json.dumps({"type": "error", "error": step["error"]}))
        events = dialect(step, body, len(self.server.requests))
        frames = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
        return self.reply(200, "text/event-stream", "".join(frames))


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests = [], []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def step_for(self, body):
        if not (body.get("tools") or any(item.get("tools") for item in body.get("input", []))):
            return {"text": "ok"}
        self.requests.append(body)
        step = self.steps.pop(0) if self.steps else {"text": "Done."}
        return step() if callable(step) else step

    def heard(self):
        """The whole of its last request."""
        return json.dumps(self.requests[-1], ensure_ascii=False)
