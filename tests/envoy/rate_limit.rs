//! `envoy/rate-limit.yaml`, as a gRPC rate limit service sees it.

use prost::Message;
use serde_json::json;
use toktally_replay::{End, Engine, MODEL, Received, Script, Synthetic};
use toktally_testkit::{Envoy, filter_module, tool};

use crate::rig::chat;

/// The fields that we read of `envoy.service.ratelimit.v3.RateLimitRequest`.
#[derive(Message)]
struct RateLimitRequest {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
    #[prost(message, optional, tag = "3")]
    hits_addend: Option<u64>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

const OK: u8 = 1;
const OVER_LIMIT: u8 = 2;

/// The tenant and the hits of one call.
fn charge(call: &Received) -> (String, Option<u64>) {
    assert_eq!(call.path, "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit");
    let request = RateLimitRequest::decode(&call.body[5..]).unwrap();
    let [Descriptor { entries, hits_addend }] = request.descriptors.as_slice() else { panic!("{request:?}") };
    assert_eq!((request.domain.as_str(), entries[0].key.as_str()), ("llm", "tenant"));
    (entries[0].value.clone(), *hits_addend)
}

fn verdict(code: u8) -> Script {
    let status = End::Trailers(vec![("grpc-status".into(), "0".into())]);
    Script::new(200).header("content-type", "application/grpc").write(vec![0, 0, 0, 0, 2, 1 << 3, code]).end(status)
}

#[test]
fn the_service_is_charged_the_true_cost_however_a_stream_ends() {
    let (engine, service) = (Engine::start().unwrap(), Engine::start().unwrap());
    service.respond_with(|call| verdict(if charge(call).0 == "spent" { OVER_LIMIT } else { OK }).into());
    let service_port = format!("port_value: {}", service.port());
    let edits = [("port_value: 8081", service_port.as_str()), ("Qwen/Qwen3-8B", MODEL)];
    let envoy = Envoy::shipped(&tool("envoy"), "rate-limit.yaml", filter_module(), engine.port(), &edits);
    envoy.wait_for_discovery(MODEL);

    let four_tokens = |end| Synthetic { stop_after: Some(4), end, ..Synthetic::default() };
    // The file's prices are 1 and 4 for a million tokens, which makes each token that many millionths.
    let cases = [
        ("whole", false, Synthetic::default(), 18 + 4 * 10),
        ("stream", true, Synthetic::default(), 18 + 4 * 10),
        ("abandoned", true, four_tokens(End::Hang), 18 + 4 * 4),
        ("broken", true, four_tokens(End::Cut), 18 + 4 * 4),
    ];
    for (case, (tenant, stream, reply, micros)) in cases.into_iter().enumerate() {
        engine.enqueue(reply);
        let request = chat(tenant, json!({"stream": stream})).header("x-tenant", tenant);
        let leaves = |body: &[u8]| tenant == "abandoned" && String::from_utf8_lossy(body).contains(" fox");
        assert_eq!(request.send_until(envoy.addr(), leaves).unwrap().status, 200);
        let calls: Vec<_> = service.wait_for_requests(2 * case + 2)[2 * case..].iter().map(charge).collect();
        assert_eq!(calls, [(tenant.into(), Some(0)), (tenant.into(), Some(micros))]);
        assert_eq!(envoy.record(tenant)["tenant"], tenant);
    }

    assert_eq!(chat("spent", json!({})).header("x-tenant", "spent").send(envoy.addr()).unwrap().status, 429);
    assert_eq!(chat("nameless", json!({})).send(envoy.addr()).unwrap().status, 401);
    assert_eq!(engine.requests().len(), 4);
    assert!(service.requests()[8..].iter().all(|call| charge(call).1 == Some(0)));
}
