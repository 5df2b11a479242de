// Small engines and requests for the tests.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { meter } from "toktally";

setFlagsFromString("--expose-gc");
export const collectGarbage = runInNewContext("gc");

export const VLLM = { engine: "vllm", reasoning: { parser: "qwen3", token_ids: { "<think>": 1, "</think>": 2 } } };
export const CHAT = "/v1/chat/completions";
export const QUESTION = '{"model":"m","messages":[{"role":"user","content":"é?"}],"stream":true}';
export const QUESTION_WITH_ADDITIONS = `${QUESTION.slice(0, -1)},"stream_options":{"include_usage":true},"return_token_ids":true}`;
export const EVENT_STREAM = { "content-type": "text/event-stream" };

const event = (document) => `data: ${JSON.stringify(document)}\n\n`;
export const token = (id, content = "x") => event({ choices: [{ index: 0, delta: { content }, token_ids: [id] }] });
/** Four prompt tokens, and the first three of a thought. */
export const OPENING =
  event({ choices: [{ index: 0, delta: { role: "assistant" } }], prompt_token_ids: [7, 8, 9, 10] }) +
  [1, 11, 12].map((id) => token(id)).join("");
/** Five output tokens in all, two of them thought. */
export const ANSWER =
  OPENING +
  token(2) +
  event({ choices: [{ index: 0, delta: { content: "y" }, finish_reason: "stop", token_ids: [13] }] }) +
  event({ choices: [], usage: { prompt_tokens: 4, completion_tokens: 5, total_tokens: 9 } }) +
  "data: [DONE]\n\n";

/** A metered fetch, and the records that it has reported. */
export function metered(settings = VLLM, inner = fetch) {
  const records = [];
  return { fetch: meter(inner, settings, (record) => records.push(record)), records };
}

export const isProbe = (url) => /\/(version|server_info|props|v1\/models|tokenize|detokenize)$/.test(url);

/** Starts a server for the length of a test. */
export async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Starts an engine without discovery routes, which remembers each whole request and whether its reply has closed. */
export async function startEngine(t, reply = (response) => response.writeHead(200, EVENT_STREAM).end(ANSWER)) {
  const requests = [];
  const url = await listen(t, (request, response) => {
    if (isProbe(request.url)) return response.writeHead(404).end();
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const seen = { method: request.method, path: request.url, headers: request.headers, body: Buffer.concat(chunks) };
      response.on("close", () => (seen.closed = true));
      requests.push(seen);
      reply(response, seen);
    });
  });
  return { url, chat: url + CHAT, requests };
}

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !condition(); await sleep(5)) {
    if (Date.now() > deadline) throw new Error(`this never held: ${condition}`);
  }
}

/** The members of a record that `expected` names, for a comparison with it. */
const pick = (record, expected) => Object.fromEntries(Object.keys(expected).map((key) => [key, record[key]]));

export function assertOneRecord(records, expected) {
  assert.deepEqual(
    records.map((record) => pick(record, expected)),
    [expected],
  );
}
