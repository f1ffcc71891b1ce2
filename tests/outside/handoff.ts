// A whole handoff and a refusal through the types that openapi-typescript makes. test_generated.py compiles and runs it.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./ledger.js";

const [baseUrl, ...tokens] = process.argv.slice(2);
const [frontend, backend] = tokens.map((token) => createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } }));
const params = { path: { task_id: "t" } };

const packet = { task_id: "t", goal: "Fix it", to_role: "backend-agent", acceptance: ["It is fast"], next_required: "A fix" };
const offered = await frontend.POST("/tasks", { body: packet });
assert.equal(offered.data?.state, "OFFERED");

const stale = await backend.POST("/tasks/{task_id}/accept", { params, body: { expected_version: 1 } });
assert.deepEqual([stale.error?.code, stale.error?.task?.version], ["version_conflict", 2]);

const pack = await backend.GET("/tasks/{task_id}/context", { params, headers: { accept: "application/json" } });
assert(typeof pack.data === "object");
await backend.POST("/tasks/{task_id}/accept", { params, body: { expected_version: pack.data.version, transition: "IN_PROGRESS" } });
const artifacts = [{ type: "commit", ref: "4d7e9b1" }, { type: "test_report", ref: "ci://1" }];
const submitted = await backend.POST("/tasks/{task_id}/submit-result", { params, body: { expected_version: 4, artifacts } });
const body = { expected_version: submitted.data!.version, passed: true, tested: "4d7e9b1", criteria_met: ["C1"] };
assert.equal((await frontend.POST("/tasks/{task_id}/retest", { params, body })).data?.state, "CLOSED");

const log = await frontend.GET("/tasks/{task_id}/events", { params });
const receivers = log.data!.items.flatMap((event) => (event.type === "offered" ? [event.data.offer.to_role] : []));
assert.deepEqual(receivers, ["backend-agent"]);
