// The golden files that the sidecar and the filter run, with the same expected bytes, on the files' own clock.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { constants, gunzipSync } from "node:zlib";
import { goldenFiles } from "./support/replay.js";
import { isProbe, metered, until } from "./support/scenario.js";

const READING = /(?<="(?:prompt|predicted)_(?:ms|per_second|per_token_ms)":)([-+.\deE]+)/;
const TIMINGS = /,"timings":\{[^}]*}/;

let now = 0;
performance.now = () => now;

// The others need the sidecar, or a coding that the core cannot read, which fetch would decode before the core saw it.
const files = goldenFiles().filter(({ needs, record }) => needs.length === 0 && record?.skipped !== "encoded_response");
assert.ok(files.length > 0);

const cuttings = {
  "as recorded": (bytes) => [bytes],
  "cut small": function* (bytes) {
    // Byte by byte where that is quick, and otherwise at seeded places.
    const longest = Math.ceil(bytes.length / 32);
    for (let at = 0, seed = bytes.length; at < bytes.length;) {
      seed = (seed * 48271) % 2147483647;
      yield bytes.subarray(at, (at += 1 + (seed % longest)));
    }
  },
};

for (const golden of files) {
  test(golden.name, async () => {
    for (const cut of Object.values(cuttings)) await play(golden, cut);
  });
}

async function play(golden, cut) {
  now = 0;
  let engineGot = null;
  let onStall;
  const stalled = new Promise((resolve) => (onStall = resolve));
  const { fetch, records } = metered(golden.settings, async (url, init) => {
    if (isProbe(url) && url !== target) return new Response(null, { status: 404 });
    engineGot = Buffer.from(await new Response(init.body).arrayBuffer());
    return engineResponse(golden, cut, onStall);
  });
  const { method, path, headers } = golden.request;
  const target = `http://engine.test${path}`;
  const sent = decode(golden.request.body);
  const body = cut === cuttings["as recorded"] ? sent : ReadableStream.from(cut(sent));
  const response = await fetch(target, { method, headers, body: method === "GET" ? null : body, duplex: "half" });
  const { bytes, broke } = await readBody(response, stalled);

  assert.equal(response.status, golden.client_status);
  assert.equal(broke, golden.ending === "broken" && golden.client_status === golden.response.status);
  if (golden.engine_gets === null) assert.equal(engineGot, null);
  else assertSameBytes(engineGot, decode(golden.engine_gets));
  if (golden.client_gets === null) assert.equal(typeof JSON.parse(bytes).error.message, "string");
  else if (!staysCompressed(golden)) assertSameBytes(bytes, decode(golden.client_gets));
  else assert.equal(`${bytes}`.replace(TIMINGS, ""), `${gunzipSync(decode(golden.client_gets))}`);
  // After its caller has left, the wrapper may read on for a moment.
  if (golden.record) await until(() => records.length > 0);
  assert.equal(records.length, golden.record ? 1 : 0);
  for (const [key, due] of Object.entries(golden.record ?? {})) {
    const got = records[0][key];
    const isReading = key.endsWith("_ms") && due !== null && got !== null;
    const isRight = due === "an estimate" ? got > 0 : isReading ? close(got, due) : isDeepStrictEqual(got, due);
    assert.ok(isRight, `the record's ${key} is ${got}, not ${due}`);
  }
}

/** Other hosts pass such a body as it is. Here it is decoded already, so it gains its timings too. */
function staysCompressed({ response, client_gets }) {
  return response.headers["content-encoding"] === "gzip" && decode(client_gets)[0] === 0x1f;
}

/** What fetch would make of the file's response: it decodes gzip, and leaves the headers as they were. */
function engineResponse({ response: { status, headers, reads }, ending }, cut, onStall) {
  async function* pieces() {
    let [coded, passed] = [Buffer.alloc(0), 0];
    for (const [microseconds, read] of reads) {
      let bytes = decode(read);
      if (headers["content-encoding"] === "gzip") {
        coded = Buffer.concat([coded, bytes]);
        bytes = gunzipSync(coded, { finishFlush: constants.Z_SYNC_FLUSH }).subarray(passed);
        passed += bytes.length;
      }
      now = microseconds / 1000;
      yield* cut(bytes);
    }
  }
  const source = pieces();
  const pull = async (controller) => {
    const { done, value } = await source.next();
    if (!done) controller.enqueue(value);
    else if (ending === "clean") controller.close();
    else if (ending === "broken") controller.error(new TypeError("terminated"));
    else onStall();
  };
  return new Response(status === 204 ? null : new ReadableStream({ pull }, { highWaterMark: 0 }), { status, headers });
}

/** Reads to the end, or leaves once the engine has stalled and nothing more comes. */
async function readBody(response, stalled) {
  const reader = response.body?.getReader();
  void stalled.then(nextTurn).then(() => reader.cancel());
  const chunks = [];
  try {
    for (let next; reader && !(next = await reader.read()).done;) chunks.push(next.value);
    return { bytes: Buffer.concat(chunks), broke: false };
  } catch {
    return { bytes: Buffer.concat(chunks), broke: true };
  }
}

/** As the other hosts are judged: the readings in `timings` agree to the third decimal, and all else is the same. */
function assertSameBytes(got, wanted) {
  const [parts, due] = [got, wanted].map((bytes) => bytes.toString("latin1").split(READING));
  const rounded = parts.map((part, at) => (at % 2 === 1 && close(Number(part), Number(due[at])) ? due[at] : part));
  assert.equal(rounded.join(""), due.join(""));
}

function close(reading, due) {
  return Math.abs(reading - due) <= 0.0011 + Math.abs(due) * 2e-4;
}

function decode(base64) {
  return Buffer.from(base64, "base64");
}
