import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { meter } from "toktally";
import { initSync } from "../wasm/core.js";
import { ANSWER, CHAT, collectGarbage, EVENT_STREAM, isProbe, OPENING, QUESTION, VLLM } from "./support/scenario.js";

// The module is loaded already, so this only gives its exports.
const { memory } = initSync();

async function heapBytes() {
  for (let round = 0; round < 4; round++) await nextTurn(collectGarbage());
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

test("memory stays flat over 25,000 requests that end in every way", async (t) => {
  const outcomes = { completed: 0, aborted: 0, failed: 0 };
  const [answer, opening, headers] = [Buffer.from(ANSWER), Buffer.from(OPENING), new Headers(EVENT_STREAM)];
  const engine = async (url, { ending }) => {
    if (isProbe(url)) return new Response(null, { status: 404 });
    if (ending === "unreachable") throw new TypeError("fetch failed");
    const start = (controller) => {
      controller.enqueue(ending === "whole" ? answer : opening);
      if (ending === "whole") controller.close();
    };
    return { status: 200, statusText: "OK", headers, body: new ReadableStream({ start }) };
  };
  const fetch = meter(engine, VLLM, (record) => outcomes[record.outcome]++);
  const ask = (ending, signal) =>
    fetch(`http://engine.test${CHAT}`, { method: "POST", body: QUESTION, ending, signal });
  const fiveRequests = async () => {
    await (await ask("whole")).text();
    await ask("whole");
    await (await ask("stall")).body.cancel();
    const controller = new AbortController();
    await ask("stall", controller.signal);
    controller.abort("enough");
    await ask("unreachable").catch(() => {});
    await nextTurn();
  };

  for (let round = 0; round < 1_000; round++) await fiveRequests();
  const before = { heap: await heapBytes(), wasm: memory.buffer.byteLength };
  for (let round = 1_000; round < 5_000; round++) await fiveRequests();
  const after = { heap: await heapBytes(), wasm: memory.buffer.byteLength };

  t.diagnostic(`bytes after 5,000 requests: ${JSON.stringify(before)}; after 25,000: ${JSON.stringify(after)}`);
  assert.deepEqual(outcomes, { completed: 10_000, aborted: 10_000, failed: 5_000 });
  assert.equal(after.wasm, before.wasm);
  // An object of 64 bytes left behind by each request would be more than this.
  assert.ok(after.heap - before.heap < 2 ** 20);
});
