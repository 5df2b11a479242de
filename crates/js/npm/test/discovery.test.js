import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startReplay } from "./support/replay.js";
import { ANSWER, CHAT, EVENT_STREAM, QUESTION, isProbe, metered, until } from "./support/scenario.js";

const replay = await startReplay();
const question = JSON.stringify({ model: "tiny-thinker", messages: [], stream: true });

/** A metered fetch in front of the replay engine. `intercept` may answer a probe in the engine's place. */
function gateway(t, settings, intercept = () => undefined) {
  const [probes, clock] = [[], { now: 0 }];
  t.mock.method(performance, "now", () => clock.now);
  const { fetch, records } = metered(settings, (url, init) => {
    if (isProbe(url)) probes.push({ url, headers: init.headers });
    return (isProbe(url) && intercept(init)) || globalThis.fetch(url.replace("/llm/", "/"), init);
  });
  const ask = async (headers = {}, path = CHAT) => {
    await (await fetch(replay + path, { method: "POST", headers, body: question })).text();
    return records.at(-1).reasoning_source;
  };
  return { ask, probes, records, clock };
}

const ORIGIN = "http://engine.test";

/** A fetch that answers as vLLM's own server does, which alone is asked whether it stores responses. */
function scriptedVllm() {
  const paths = [];
  const engine = { isDown: false, endMarker: 2, asked: (path) => paths.filter((it) => it === path).length };
  engine.fetch = async (url, { body }) => {
    if (engine.isDown) throw new TypeError("fetch failed");
    const path = url.slice(ORIGIN.length);
    paths.push(path);
    if (path === "/v1/models") return Response.json({ data: [{ id: "m", owned_by: "vllm", permission: [] }] });
    if (path === "/v1/responses") return Response.json({ error: { param: "background" } }, { status: 400 });
    if (path === "/tokenize") {
      return Response.json({ tokens: { "<think>": [1], "</think>": [engine.endMarker] }[JSON.parse(body).prompt] });
    }
    return isProbe(path) ? new Response(null, { status: 404 }) : new Response(ANSWER, { headers: EVENT_STREAM });
  };
  return engine;
}

test("with no settings the first requests are exact, and share one search", async (t) => {
  const { ask, probes, records } = gateway(t, {});
  await Promise.all([ask(), ask(), ask()]);
  await ask();
  assert.deepEqual(
    records.map((record) => [record.reasoning_tokens, record.reasoning_source]),
    Array(4).fill([5, "token_ids"]),
  );
  assert.equal(probes.filter(({ url }) => url.endsWith("/v1/models")).length, 1);
});

test("probes go below the request's prefix, with its credentials and without its id", async (t) => {
  const { ask, probes } = gateway(t, { path_prefixes: ["/llm"] });
  assert.equal(await ask({ authorization: "Bearer k", "x-request-id": "r1" }, `/llm${CHAT}`), "token_ids");
  assert.ok(probes.some(({ url }) => url === `${replay}/llm/tokenize`));
  for (const { headers } of probes) {
    assert.deepEqual([headers.get("authorization"), headers.get("x-request-id")], ["Bearer k", null]);
  }
});

test("a generic engine is asked nothing", async (t) => {
  for (const engine of ["generic", "Generic"]) {
    const { ask, probes } = gateway(t, { engine });
    assert.equal(await ask(), "none");
    assert.deepEqual(probes, []);
  }
});

test("every spelling of a route belongs to the one server", async () => {
  const engine = scriptedVllm();
  const { fetch, records } = metered({}, engine.fetch);
  const paths = ["/v1%2Fchat/completions", "/%761/chat%2fcompletions", "/chat/completions", `${CHAT}/`, CHAT];
  for (const path of paths) await (await fetch(ORIGIN + path, { method: "POST", body: QUESTION })).text();
  assert.deepEqual(
    records.map((record) => record.reasoning_tokens),
    paths.map(() => 2),
  );
  assert.equal(engine.asked("/version"), 1);
});

test("a refresh does not repeat the probe that vLLM logs as refused, and an outage has all learned again", async (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const engine = scriptedVllm();
  const { fetch, records } = metered({}, engine.fetch);
  const ask = async () => (await fetch(ORIGIN + CHAT, { method: "POST", body: QUESTION })).text();
  await ask();
  const probesOfOneSearch = engine.asked("/tokenize");
  now += 300_000;
  await ask();
  await until(() => engine.asked("/tokenize") === 2 * probesOfOneSearch);
  await sleep(0);
  assert.equal(engine.asked("/v1/responses"), 1);

  engine.isDown = true;
  await assert.rejects(ask());
  [engine.isDown, engine.endMarker] = [false, 12];
  now += 1_000;
  await ask();
  assert.deepEqual([records.at(-1).reasoning_tokens, engine.asked("/v1/responses")], [1, 2]);
});

for (const status of [401, 408, 429, 500, 503]) {
  test(`a search that met a ${status} fails no request, and is repeated later`, async (t) => {
    let down = true;
    const { ask, clock } = gateway(t, {}, () => down && new Response("{}", { status }));
    assert.equal(await ask(), "none");
    down = false;
    clock.now += 1_000;
    while ((await ask()) !== "token_ids") await sleep(10);
  });
}

test("a server whose probes never work, as under CORS, is not asked before every request", async (t) => {
  const { ask, probes } = gateway(t, {}, () => Promise.reject(new TypeError("fetch failed")));
  for (let count = 0; count < 5; count++) assert.equal(await ask(), "none");
  assert.equal(probes.length, 1);
});

test("findings are refreshed, and a caller's bad key does not erase them", async (t) => {
  const refuse = ({ headers }) => headers.get("authorization") === "Bearer bad" && new Response("{}", { status: 401 });
  const { ask, probes, clock } = gateway(t, {}, refuse);
  await ask();
  const sent = probes.length;
  clock.now += 300_000;
  await ask({ authorization: "Bearer bad" });
  assert.ok(probes.length > sent);
  assert.equal(await ask(), "token_ids");
});

test("a request goes on without a search that hangs, and later ones use what it finds", async (t) => {
  let resume;
  const paused = new Promise((resolve) => (resume = resolve));
  let first = true;
  const hang = () => first && ((first = false), paused.then(() => globalThis.fetch(`${replay}/v1/models`)));
  const { ask } = gateway(t, {}, hang);
  assert.equal(await ask(), "none");
  resume();
  while ((await ask()) !== "token_ids") await sleep(10);
});
