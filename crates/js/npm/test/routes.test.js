// Work that could pass unmetered or be billed wrongly: odd paths, unknown routes, made-up names and refused fields.
import assert from "node:assert/strict";
import { test } from "node:test";
import { meter } from "toktally";
import * as scenario from "./support/scenario.js";

const { ANSWER, CHAT, EVENT_STREAM, QUESTION, VLLM } = scenario;
const { assertOneRecord, isProbe, metered, startEngine, until } = scenario;

const ORIGIN = "http://engine.test";
const USAGE = { prompt_tokens: 7, completion_tokens: 2 };
const post = (body) => ({ method: "POST", body });
const notFound = () => new Response(null, { status: 404 });

test("odd spellings of a path are metered, and are refused under strict if they cannot be", async (t) => {
  const engine = await startEngine(t);
  for (const path of [`/${CHAT}`, `/x/..${CHAT}`, `/x%2F%2e%2e${CHAT}`, `${CHAT}/`]) {
    const { fetch, records } = metered({ ...VLLM, strict: true });
    await (await fetch(engine.url + path, post(QUESTION))).text();
    assertOneRecord(records, { outcome: "completed", reasoning_tokens: 2 });
    assert.equal((await fetch(engine.url + path, post("{nonsense"))).status, 400);
  }
  assert.equal(engine.requests.length, 4);
});

test("an unknown route is recorded if its reply has a usage, and is reported if not", async () => {
  const [records, unmetered, sent] = [[], [], []];
  const inner = async (url) => (sent.push(url), Response.json(url.endsWith("idle") ? {} : { usage: USAGE }));
  const fetch = meter(
    inner,
    {},
    (record) => records.push(record),
    (url) => unmetered.push(url.pathname),
  );
  const paths = ["/v9/work", "/v9/idle", "/v1/responses/r/cancel"];
  for (const path of paths) await (await fetch(ORIGIN + path, post("{}"))).text();
  assertOneRecord(records, { api: "other", ...USAGE });
  assert.deepEqual(unmetered, paths.slice(1));
  assert.equal(sent.length, paths.length);
});

test("unknown routes can be refused, with exceptions", async () => {
  const settings = { unknown_routes: { refuse: true, allow: ["/v1/files*"] } };
  const { fetch, records } = metered(settings, async () => Response.json({}));
  const refused = await fetch(`${ORIGIN}/v9/new`, post("{}"));
  assert.equal((await fetch(`${ORIGIN}/v1/files/a`, post("{}"))).status, 200);
  assert.equal((await refused.json()).error.code, "unknown_route");
  assertOneRecord(records, { outcome: "failed", status: refused.status });
});

test("a field that a server refuses is no longer sent to it, and still is to another", async () => {
  const asksUsage = [];
  const { fetch } = metered({ engine: "generic" }, async (url, { body }) => {
    asksUsage.push(body.includes("stream_options"));
    if (!url.startsWith(ORIGIN) || !asksUsage.at(-1)) return new Response(ANSWER, { headers: EVENT_STREAM });
    return Response.json({ detail: [{ type: "extra_forbidden", loc: ["body", "stream_options"] }] }, { status: 422 });
  });
  for (const origin of [ORIGIN, ORIGIN, "http://other.test"]) await (await fetch(origin + CHAT, post(QUESTION))).text();
  assert.deepEqual(asksUsage, [true, false, true]);
});

test("Ollama is discovered from its own routes, and a model with and without its tag is one", async () => {
  const { fetch, records } = metered({}, async (url, { body }) => {
    const path = url.slice(ORIGIN.length);
    if (path === "/v1/models") return Response.json({ data: [{ id: "tt:latest", owned_by: "library" }] });
    if (path === "/api/version") return Response.json({ version: "0.24.0" });
    if (isProbe(path)) return notFound();
    return Response.json({ model: JSON.parse(body).model, done: true, prompt_eval_count: 7, eval_count: 2 });
  });
  for (const model of ["tt", "tt:latest"]) {
    await (await fetch(`${ORIGIN}/api/chat`, post(JSON.stringify({ model, stream: false })))).text();
    assertOneRecord(records.splice(0), { model: "tt:latest", ...USAGE });
  }
});

test("a record says who sent it, and a pseudonym needs its key", async (t) => {
  const { fetch, records } = metered({ ...VLLM, tags: { team: "header:x-team" } });
  const headers = { "x-openwebui-user-email": "Anna@example.com", "x-team": "search", "x-session-id": "s1" };
  await (await fetch((await startEngine(t)).chat, { ...post(QUESTION), headers })).text();
  assertOneRecord(records, { user: "anna@example.com", session: "s1", tags: { team: "search" } });
  assert.throws(() => meter(fetch, { user: { hash: true } }), /user\.hash_key/);
});

test("a long reply that the engine has finished is counted although its caller leaves", async (t) => {
  const reply = JSON.stringify({ choices: [{ message: { content: "a".repeat(4_000_000) } }], usage: USAGE });
  const engine = await startEngine(t, (response) => {
    response.writeHead(200, { "content-type": "application/json" }).end(reply);
  });
  for (const leave of [(response) => response.body.cancel(), (_, controller) => controller.abort()]) {
    const [{ fetch, records }, controller] = [metered(), new AbortController()];
    await leave(await fetch(engine.chat, { ...post('{"model":"m"}'), signal: controller.signal }), controller);
    await until(() => records.length > 0);
    assertOneRecord(records, { ...USAGE, usage_source: "engine" });
  }
});
