//! Shipping OTLP logs, to a receiver that decodes them with OpenTelemetry's own message definitions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value::{self, IntValue, StringValue};
use opentelemetry_proto::tonic::logs::v1::ResourceLogs;
use prost::Message;
use toktally_replay::{Engine, MODEL, Received, Script};
use toktally_testkit::wait_until;

use crate::scene::{Scene, old_record};

const SENT: &str = "toktally_shipping_sent_records_total";
const REJECTED: &str = "toktally_shipping_rejected_records_total";

fn accept(rejected_log_records: i64) -> Script {
    let partial_success = Some(ExportLogsPartialSuccess { rejected_log_records, error_message: "too old".into() });
    let body = ExportLogsServiceResponse { partial_success }.encode_to_vec();
    Script::new(200).header("content-type", "application/x-protobuf").write(body)
}

fn decode(received: &Received) -> ResourceLogs {
    let mut body = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&received.body[..]), &mut body).unwrap();
    ExportLogsServiceRequest::decode(&body[..]).unwrap().resource_logs.remove(0)
}

pub(crate) fn find(attributes: &[KeyValue], key: &str) -> Option<Value> {
    attributes.iter().find(|attribute| attribute.key == key)?.value.clone()?.value
}

fn ids(received: &Received) -> Vec<String> {
    let logs = decode(received).scope_logs.remove(0).log_records;
    let id = |attributes| match find(attributes, "log.record.uid") {
        Some(StringValue(id)) => id,
        other => panic!("{other:?}"),
    };
    logs.iter().map(|log| id(&log.attributes)).collect()
}

fn shipping_to(receiver: &Engine, rest: &str) -> Scene {
    Scene::start(&format!("[otlp]\nurl = '{}'\ninterval = '100ms'\n{rest}", receiver.url()))
}

#[test]
fn a_record_arrives_whole_and_under_the_conventions_names() {
    let receiver = Engine::start().unwrap();
    receiver.always(accept(0));
    let scene = shipping_to(&receiver, "headers.X-Key = 'k'\nresource.'host.name' = 'gpu-1'");
    scene.chat(1);

    let received = receiver.wait_for_requests(1).remove(0);
    assert_eq!((received.method.as_str(), received.path.as_str()), ("POST", "/v1/logs"));
    let headers = ["content-type", "content-encoding", "x-key"].map(|name| received.header(name).unwrap());
    assert_eq!(headers, ["application/x-protobuf", "gzip", "k"]);
    let logs = decode(&received);
    let resource = &logs.resource.as_ref().unwrap().attributes;
    assert_eq!(find(resource, "service.name"), Some(StringValue("toktally".into())));
    assert_eq!(find(resource, "host.name"), Some(StringValue("gpu-1".into())));

    let (log, record) = (&logs.scope_logs[0].log_records[0], scene.sidecar.wait_for_records(1).remove(0));
    let Some(StringValue(body)) = &log.body.as_ref().unwrap().value else { panic!("{log:?}") };
    assert_eq!(serde_json::from_str::<serde_json::Value>(body).unwrap(), record);
    for (key, value) in [
        ("log.record.uid", Some(StringValue(record["id"].as_str().unwrap().into()))),
        ("gen_ai.request.model", Some(StringValue(MODEL.into()))),
        ("gen_ai.usage.input_tokens", Some(IntValue(18))),
        ("gen_ai.usage.output_tokens", Some(IntValue(10))),
        ("gen_ai.usage.reasoning.output_tokens", Some(IntValue(5))),
        ("gen_ai.usage.cache_read.input_tokens", None),
    ] {
        assert_eq!(find(&log.attributes, key), value, "{key}");
    }
}

#[test]
fn a_backlog_gets_past_an_outage_and_a_limit_on_size() {
    const LIMIT: usize = 300;
    let receiver = Engine::start().unwrap();
    receiver.always(Script::new(503));
    let scene = shipping_to(&receiver, "");
    scene.import((0..700).map(old_record));
    scene.wait_for_sum("toktally_shipping_errors_total", &[], 1.0);

    let (accepted, batches) = std::sync::mpsc::channel();
    receiver.respond_with(move |received| match decode(received).scope_logs.remove(0).log_records {
        batch if batch.len() > LIMIT => Script::new(413).into(),
        batch => accepted.send(batch).map(|()| accept(0)).unwrap().into(),
    });
    scene.wait_for_sum(SENT, &[], 700.0);
    let logs: Vec<_> = batches.try_iter().flatten().collect();
    let ids: BTreeSet<_> = logs.iter().map(|log| format!("{:?}", find(&log.attributes, "log.record.uid"))).collect();
    assert_eq!((logs.len(), ids.len()), (700, 700));
    assert_eq!(logs[0].time_unix_nano, 1_709_251_199_999_000_000);
}

#[test]
fn records_that_the_receiver_rejects_for_good_are_counted_and_not_repeated() {
    let receiver = Engine::start().unwrap();
    receiver.enqueue(accept(1));
    receiver.always(accept(0));
    let scene = shipping_to(&receiver, "");
    scene.chat(1);
    scene.wait_for_sum(REJECTED, &[], 1.0);
    scene.chat(1);
    assert_eq!(scene.wait_for_sum(SENT, &[], 1.0), 1.0);
    let sizes: Vec<_> = receiver.requests().iter().map(|seen| decode(seen).scope_logs[0].log_records.len()).collect();
    assert_eq!(sizes, [1, 1]);
    assert!(scene.sidecar.log().contains("too old"));
}

#[test]
fn records_that_are_always_refused_are_skipped_and_every_other_arrives_once() {
    let is_bad = |number: &usize| *number < 30 || [77, 150].contains(number);
    let name = |number| format!("old-{number}");
    let bad: Vec<_> = (0..200).filter(is_bad).map(name).collect();
    let (receiver, (accepted, batches)) = (Engine::start().unwrap(), std::sync::mpsc::channel());
    receiver.respond_with(move |received| match ids(received) {
        ids if ids.iter().any(|id| bad.contains(id)) => Script::new(400).into(),
        ids => accepted.send(ids).map(|()| accept(0)).unwrap().into(),
    });
    let scene = shipping_to(&receiver, "");
    scene.import((0..200).map(old_record));
    scene.wait_for_sum(SENT, &[], 168.0);

    let mut arrived: Vec<_> = batches.try_iter().flatten().collect();
    arrived.sort_by_key(|id| (id.len(), id.clone()));
    assert_eq!(arrived, Vec::from_iter((0..200).filter(|number| !is_bad(number)).map(name)));
    assert_eq!(scene.sum(REJECTED, &[]), 32.0);
}

#[test]
fn a_receiver_that_refuses_everything_costs_no_record() {
    let receiver = Engine::start().unwrap();
    receiver.always(Script::new(400));
    let scene = shipping_to(&receiver, "");
    scene.import((0..20).map(old_record));
    scene.wait_for_sum("toktally_shipping_errors_total", &[], 3.0);
    receiver.always(accept(0));
    scene.wait_for_sum(SENT, &[], 20.0);
    assert_eq!(scene.sum(REJECTED, &[]), 0.0);
}

#[test]
fn no_sink_is_called_before_its_retry_after_has_passed() {
    for sink in ["clickhouse", "otlp", "otlp_traces"] {
        let (receiver, (calls, times)) = (Engine::start().unwrap(), std::sync::mpsc::channel());
        receiver.respond_with(move |_| {
            _ = calls.send(Instant::now());
            Script::new(429).header("retry-after", "2").into()
        });
        let scene = Scene::start(&format!("{sink} = {{url = '{}', interval = '100ms'}}", receiver.url()));
        scene.chat(1);
        receiver.wait_for_requests(1);
        scene.wait_for_sum("toktally_shipping_errors_total", &[], 2.0);
        let (first, second) = (times.recv().unwrap(), times.recv().unwrap());
        assert!(second - first >= Duration::from_secs(2), "{sink}");
    }
}

#[test]
fn a_stop_does_not_cut_retry_after_short() {
    let receiver = Engine::start().unwrap();
    receiver.always(Script::new(503).header("retry-after", "600"));
    let mut scene = shipping_to(&receiver, "");
    scene.chat(1);
    wait_until("the refusal in the log", || scene.sidecar.log().contains("status 503"));
    assert!(scene.sidecar.terminate().success());
    assert_eq!(receiver.requests().len(), 1);
}
