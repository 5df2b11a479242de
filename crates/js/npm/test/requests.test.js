import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import * as scenario from "./support/scenario.js";

const { ANSWER, CHAT, EVENT_STREAM, QUESTION, QUESTION_WITH_ADDITIONS, VLLM } = scenario;
const { assertOneRecord, isProbe, listen, metered, startEngine, until } = scenario;

const bytes = Buffer.from(QUESTION);
const headers = { "content-type": "application/json", "content-length": `${bytes.length}`, "x-request-id": "r1" };
const post = (body) => ({ method: "post", headers, body, duplex: "half" });
const byteByByte = () => [...bytes].map((byte) => Uint8Array.of(byte));
const padded = () => new Uint8Array([0, ...bytes, 0]).buffer;

const wholeCalls = {
  "a string": (url) => [url, post(QUESTION)],
  "a URL object": (url) => [new URL(url), post(QUESTION)],
  "a Buffer": (url) => [url, post(bytes)],
  "an ArrayBuffer": (url) => [url, post(new Uint8Array(bytes).buffer)],
  "a view of part of a buffer": (url) => [url, post(new DataView(padded(), 1, bytes.length))],
  "a Blob": (url) => [url, post(new Blob([QUESTION]))],
  "a Request": (url) => [new Request(url, post(QUESTION))],
  "a Request with a stream": (url) => [new Request(url, post(ReadableStream.from(byteByByte())))],
  "a Request whose body is replaced": (url) => [new Request(url, post("{}")), { body: QUESTION }],
  "a Request in place of the options": (url) => [url, new Request("http://gateway.test/", post(QUESTION))],
};
const streamedCalls = {
  "a web stream": (url) => [url, post(ReadableStream.from(byteByByte()))],
  "a Node stream": (url) => [url, post(Readable.from(byteByByte()))],
  "a stream of strings": (url) => [url, post(Readable.from([...QUESTION]))],
};

for (const [name, call] of Object.entries({ ...wholeCalls, ...streamedCalls })) {
  test(`${name} reaches the engine with the additions`, async (t) => {
    const engine = await startEngine(t);
    const { fetch, records } = metered();
    await (await fetch(...call(`${engine.chat}?a=1`))).text();
    const [request] = engine.requests;
    assert.deepEqual([request.method, request.path], ["POST", `${CHAT}?a=1`]);
    assert.equal(request.body.toString(), QUESTION_WITH_ADDITIONS);
    assert.equal(request.headers["content-length"], name in wholeCalls ? `${request.body.length}` : undefined);
    assert.equal(request.headers["accept-encoding"], "identity");
    assertOneRecord(records, { request_id: "r1", outcome: "completed", completion_tokens: 5, reasoning_tokens: 2 });
  });
}

test("a path that ends in a slash is metered when fetch follows vLLM's redirect", async (t) => {
  const engine = await startEngine(t, (response, { path }) => {
    if (path === CHAT) response.writeHead(200, EVENT_STREAM).end(ANSWER);
    else response.writeHead(307, { location: CHAT }).end();
  });
  for (const ending of ["/", "//?a=/", "%2F"]) {
    const { fetch, records } = metered();
    assert.doesNotMatch(await (await fetch(engine.chat + ending, post(QUESTION))).text(), /"usage"/);
    assertOneRecord(records, { outcome: "completed", completion_tokens: 5, reasoning_tokens: 2 });
  }
});

test("a whole body follows a redirect, and the response says where it came from", async (t) => {
  const engine = await startEngine(t);
  const front = await listen(t, (request, response) => {
    request.resume();
    response.writeHead(isProbe(request.url) ? 404 : 307, { location: engine.chat }).end();
  });
  for (const call of Object.values(wholeCalls)) {
    const response = await metered().fetch(...call(front + CHAT));
    for (const copy of [response.clone(), response]) {
      assert.deepEqual([copy.url, copy.redirected, copy.statusText], [engine.chat, true, "OK"]);
      assert.match(await copy.text(), /\[DONE]/);
    }
    assert.equal(engine.requests.pop().body.toString(), QUESTION_WITH_ADDITIONS);
  }
});

test("FormData keeps its file and gains a field", async (t) => {
  const engine = await startEngine(t);
  const audio = Uint8Array.from({ length: 300_000 }, (_, at) => at * 7);
  const body = new FormData();
  body.set("file", new Blob([audio]), "a.wav");
  body.set("model", "whisper");
  body.set("stream", "true");
  const { fetch, records } = metered();
  await (await fetch(`${engine.url}/v1/audio/transcriptions`, { method: "POST", body })).text();
  const [request] = engine.requests;
  const form = await new Response(request.body, { headers: request.headers }).formData();
  assert.deepEqual(new Uint8Array(await form.get("file").arrayBuffer()), audio);
  assert.equal(form.get("stream_include_usage"), "true");
  assertOneRecord(records, { api: "transcription", model: "whisper", stream: true });
});

test("a stream is forwarded before it ends", async (t) => {
  let received = 0;
  const url = await listen(t, (request, response) => {
    request.on("data", (chunk) => (received += request.url === CHAT ? chunk.length : 0));
    request.on("end", () => response.writeHead(request.url === CHAT ? 200 : 404, EVENT_STREAM).end(ANSWER));
  });
  async function* body() {
    yield `{"stream":true,"model":"m","user":"${"a".repeat(100_000)}`;
    await until(() => received > 50_000);
    yield '"}';
  }
  const { fetch, records } = metered();
  await (await fetch(url + CHAT, { method: "POST", body: body(), duplex: "half" })).text();
  assertOneRecord(records, { outcome: "completed", reasoning_tokens: 2 });
});

test("a Request too large to collect arrives whole", async (t) => {
  const engine = await startEngine(t);
  const start = `{"user":"${"a".repeat(17 * 2 ** 20)}",`;
  const request = new Request(engine.chat, { method: "POST", body: new Blob([start, QUESTION.slice(1)]) });
  await (await metered().fetch(request)).text();
  assert.ok(engine.requests[0].body.toString() === start + QUESTION_WITH_ADDITIONS.slice(1));
});

test("other routes get the caller's own arguments and the server's own response", async () => {
  const [calls, reply] = [[], new Response("ok")];
  const { fetch, records } = metered(VLLM, async (...call) => calls.push(call) && reply);
  for (const call of [
    [`http://engine.test${CHAT}`],
    ["http://engine.test/v1/files", post("a")],
    ["no url", post("a")],
  ]) {
    assert.equal(await fetch(...call), reply);
    assert.ok(calls.length === 1 && calls.pop().every((argument, at) => argument === call[at]));
  }
  assert.deepEqual(records, []);
});

test("the caller's options are passed on, and its headers are not changed", async () => {
  const [dispatcher, own] = [{}, new Headers(headers)];
  const { fetch } = metered(VLLM, async (url, init) => {
    assert.equal(init.dispatcher, dispatcher);
    return new Response(ANSWER, { status: isProbe(url) ? 404 : 200, headers: EVENT_STREAM });
  });
  await (await fetch(`http://engine.test${CHAT}`, { ...post(QUESTION), headers: own, dispatcher })).text();
  assert.deepEqual(Object.fromEntries(own), headers);
});

test("a Request that has been read is rejected as fetch rejects it", async (t) => {
  const request = new Request((await startEngine(t)).chat, post(QUESTION));
  await request.text();
  await assert.rejects(metered().fetch(request), TypeError);
});

test("strict mode answers in the engine's place, also in the middle of a stream", async (t) => {
  const engine = await startEngine(t);
  for (const body of ["{nonsense", Readable.from(['{"model":"m",', "nonsense"])]) {
    const { fetch, records } = metered({ ...VLLM, strict: true });
    const response = await fetch(engine.chat, { method: "POST", body, duplex: "half" });
    assert.equal(typeof (await response.json()).error.message, "string");
    assertOneRecord(records, { outcome: "failed", status: response.status, skipped: "unreadable_request" });
  }
  assert.deepEqual(engine.requests, []);
});
