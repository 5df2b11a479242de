//! Shipping spans, to a receiver that decodes them with OpenTelemetry's own message definitions.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value::{self, BoolValue, DoubleValue, IntValue};
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use serde_json::json;
use toktally_replay::{Engine, MODEL, Script};

use crate::otlp::find;
use crate::scene::{Scene, chat, old_record};

fn start() -> (Engine, Scene) {
    let receiver = Engine::start().unwrap();
    receiver.always(Script::new(200));
    let scene = Scene::start(&format!(
        "prices.{MODEL}.output = 0.5\notlp_traces = {{url = '{}', interval = '100ms'}}",
        receiver.url()
    ));
    (receiver, scene)
}

/// Every span that the receiver got, once the sidecar has shipped `count` records.
fn spans(receiver: &Engine, scene: &Scene, count: usize) -> Vec<Span> {
    scene.wait_for_sum("toktally_shipping_sent_records_total", &[r#"sink="otlp_traces""#], count as f64);
    let mut spans = Vec::new();
    for received in receiver.requests() {
        assert_eq!(received.path, "/v1/traces");
        let mut body = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(&received.body[..]), &mut body).unwrap();
        let mut request = ExportTraceServiceRequest::decode(&body[..]).unwrap();
        spans.append(&mut request.resource_spans[0].scope_spans[0].spans);
    }
    spans
}

fn text(text: &str) -> Option<Value> {
    Some(Value::StringValue(text.into()))
}

#[test]
fn a_request_is_a_child_of_its_callers_span() {
    let (receiver, scene) = start();
    let request = chat(MODEL, true)
        .header("traceparent", "00-000102030405060708090a0b0c0d0eff-00a1a2a3a4a5a6a7-01")
        .header("x-forwarded-email", "analyst@example.com")
        .header("x-session-id", "s-1");
    scene.send(&request);

    let span = spans(&receiver, &scene, 1).remove(0);
    assert_eq!(span.trace_id, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255]);
    assert_eq!(span.parent_span_id, [0, 0xa1, 0xa2, 0xa3, 0xa4, 0xa5, 0xa6, 0xa7]);
    assert_eq!((span.name.as_str(), span.kind(), &span.status), (&*format!("chat {MODEL}"), SpanKind::Client, &None));
    let reasons = ArrayValue { values: vec![AnyValue { value: text("stop") }] };
    for (key, value) in [
        ("gen_ai.operation.name", text("chat")),
        ("gen_ai.provider.name", text("openai")),
        ("gen_ai.request.model", text(MODEL)),
        ("gen_ai.request.stream", Some(BoolValue(true))),
        ("gen_ai.response.finish_reasons", Some(Value::ArrayValue(reasons))),
        ("gen_ai.usage.input_tokens", Some(IntValue(18))),
        ("gen_ai.usage.output_tokens", Some(IntValue(10))),
        ("gen_ai.usage.reasoning.output_tokens", Some(IntValue(5))),
        ("gen_ai.usage.cost", Some(DoubleValue(0.000_005))),
        ("gen_ai.conversation.id", text("s-1")),
        ("session.id", text("s-1")),
        ("user.id", text("analyst@example.com")),
        ("error.type", None),
    ] {
        assert_eq!(find(&span.attributes, key), value, "{key}");
    }
}

#[test]
fn a_record_without_a_usable_trace_id_is_the_root_of_its_own_trace() {
    let (receiver, scene) = start();
    let trace_ids = [json!(null), json!("abc"), json!("0".repeat(32)), json!("é".repeat(16))];
    scene.import(trace_ids.into_iter().enumerate().map(|(number, trace_id)| {
        let mut record = old_record(number);
        (record["trace_id"], record["parent_span_id"]) = (trace_id, "00a1a2a3a4a5a6a7".into());
        record
    }));
    let spans = spans(&receiver, &scene, 4);
    for (number, span) in spans.iter().enumerate() {
        assert_eq!((span.trace_id.len(), span.span_id.len(), span.parent_span_id.len()), (16, 8, 0));
        assert!(spans[..number].iter().all(|other| other.trace_id != span.trace_id && other.span_id != span.span_id));
    }
}

#[test]
fn a_failed_request_is_an_error_and_its_span_is_the_same_when_sent_again() {
    let (receiver, scene) = start();
    receiver.enqueue(Script::new(503));
    scene.import([json!({
        "v": 1, "id": "a", "time": "2024-02-29T23:59:59.999Z", "duration_ms": 1.5, "api": "messages",
        "outcome": "failed", "status": 500, "tags": {"department": "sales"},
    })]);
    let spans = spans(&receiver, &scene, 1);
    let [span, again] = spans.as_slice() else { panic!("{spans:?}") };
    assert_eq!(span, again);
    assert_eq!((span.name.as_str(), span.status.as_ref().unwrap().code()), ("chat", StatusCode::Error));
    assert_eq!(
        (span.start_time_unix_nano, span.end_time_unix_nano),
        (1_709_251_199_999_000_000, 1_709_251_200_000_500_000)
    );
    let keys = ["error.type", "gen_ai.provider.name", "toktally.tag.department", "gen_ai.request.stream"];
    assert_eq!(keys.map(|key| find(&span.attributes, key)), [text("500"), text("anthropic"), text("sales"), None]);
}
