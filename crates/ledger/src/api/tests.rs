//! A viewer's answers do not depend on anyone else's records. Segments hold 128 records here.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;
use toktally_core::{Record, Settings};

use super::{Api, ApiError, Route};
use crate::budgets::Budgets;
use crate::dashboard::{Dashboard, EngineStatus, Fixes, ModelStatus, Page, SidecarStatus};
use crate::journal::{self, Journal};
use crate::store::rows::Inserter;
use crate::store::{index, open};

const VIEWER: &str = "search";
const PRICES: &str = r#"{"currency": "EUR", "prices": {"*": {"input": 1, "output": 3}}}"#;
const NAMES: [&str; 8] = ["shared-0", "shared-1", "own-0", "own-1", "secret-0", "secret-1", "(none)", "(unauthorized)"];
const OTHER_TENANTS: [Option<&str>; 5] = [Some("secret-0"), Some("Search"), Some("search "), Some("(none)"), None];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Many records share a time, so that pages end among equals.
fn moment(random: &mut Rng, hours: i64) -> Timestamp {
    let today = Timestamp::from_second(Timestamp::now().as_second() / 86_400 * 86_400).unwrap();
    today - SignedDuration::from_hours(random.i64(0..hours))
}

/// The others' records are older too, and use the viewer's users, sessions and request ids beside their own.
fn record(random: &mut Rng, number: usize, is_own: bool) -> Record {
    let kind = if is_own { "own" } else { "secret" };
    let mut name = || random.bool().then(|| format!("{}-{}", pick(random, &["shared", kind]), random.u8(..2)));
    let mut record = json!({
        "v": 1, "id": format!("{kind}-{number}"), "model": name(), "served_model": name(), "user": name(),
        "session": name(), "client": name(), "instance": name(), "request_id": name(), "response_id": name(),
        "tags": name().map_or(json!({}), |name| json!({"team": name})), "usage_source": "engine", "tenant": VIEWER,
        "time": moment(random, if is_own { 100 } else { 2000 }).to_string(), "status": 200,
        "api": pick(random, &["chat", if is_own { "messages" } else { "rerank" }]),
        "outcome": pick(random, &["completed", "aborted", "failed"]), "ttft_ms": random.u16(..900),
        "prompt_tokens": random.u64(..4) * 100, "completion_tokens": random.u64(..3),
    });
    match random.u8(..6) {
        _ if is_own => {}
        // Anyone can claim the viewer's tenant in a request that the engine then refuses.
        0 => record["status"] = 401.into(),
        _ => record["tenant"] = pick(random, &OTHER_TENANTS).into(),
    }
    serde_json::from_value(record).unwrap()
}

/// With records in the index, after it, and in a journal.
fn ledger(folder: &Path, name: &str, records: &[&Record]) -> PathBuf {
    let (path, records) = (folder.join(name), Vec::from_iter(records.iter().copied().cloned()));
    let (stored, pending) = records.split_at(records.len() * 9 / 10);
    let mut db = open::for_writing(&path).unwrap();
    Inserter::new(&db, "records").unwrap().insert(stored).unwrap();
    while index::build_next(&mut db).unwrap() {}
    let mut journal = Journal::create(&journal::folder(&path)).unwrap();
    pending.iter().for_each(|record| journal.append(format!("{}\n", json!(record)).as_bytes()).unwrap());
    path
}

/// A value for a parameter, now and then a bad one. A new parameter gets names until it has a line here.
fn value(random: &mut Rng, parameter: &str) -> String {
    let keys = ["tenant", "user", "session", "model", "client", "instance", "api", "outcome", "tag:team"];
    let name = pick(random, &NAMES);
    match parameter {
        _ if random.u8(..30) == 0 => pick(random, &["' OR 1=1 --", "%", "*", "-1", "\0"]).into(),
        "since" | "until" => moment(random, 150).to_string(),
        "time_zone" => "Asia/Kathmandu".into(),
        "tenant" => pick(random, &[VIEWER, VIEWER, "Search", name]).into(),
        "by" => format!("{},{}", pick(random, &keys), pick(random, &["tenant", "day", "hour", "served_model"])),
        "sort" => pick(random, &["name", "cost", "tokens", "requests", "ttft_p99_ms"]).into(),
        "reverse" | "cut_in_thought" => random.bool().to_string(),
        "top" | "limit" | "split" => random.u8(1..12).to_string(),
        "format" => pick(random, &["json", "csv", "html", "table"]).into(),
        "api" => pick(random, &["chat", "messages", "rerank"]).into(),
        "outcome" => pick(random, &["completed", "failed"]).into(),
        "from" | "to" => moment(random, 150).strftime("%F").to_string(),
        "usage_source" | "cached_source" | "reasoning_source" | "timing_source" => {
            pick(random, &["engine", "none"]).into()
        }
        "finish_reason" => "(none)".into(),
        "tag" => format!("team={name}"),
        "exclude" => format!("{}={}", pick(random, &keys), pick(random, &[VIEWER, name])),
        "id" => format!("{}-{}", pick(random, &["own", "secret", "shared"]), random.u8(..4)),
        "cursor" => format!("{}_{}", moment(random, 120).as_microsecond(), pick(random, &["own-5", "secret-5", ""])),
        _ => name.into(),
    }
}

fn query(random: &mut Rng, parameters: &[String]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for _ in 0..random.u8(..5) {
        let name = &parameters[random.usize(..parameters.len())];
        query.append_pair(name, &value(random, name));
    }
    query.finish()
}

fn answer(ledger: &Path, budgets: &Value, tenant: Option<&str>, route: Route, query: &str) -> Result<String, String> {
    let settings = Settings::from_json(PRICES).unwrap();
    let budgets = Budgets::read(Some(budgets), &settings).unwrap();
    match (Api { ledger, settings: &settings, budgets: &budgets, tenant }).answer(route, query) {
        Ok(reply) => {
            Ok(format!("{} {:?} {}", reply.content_type, reply.next_query, String::from_utf8(reply.body).unwrap()))
        }
        Err(ApiError::BadQuery(mistake)) => Err(mistake),
        Err(ApiError::AdminOnly) => Err("admin only".into()),
        Err(ApiError::Ledger(error)) => panic!("{query}: {error}"),
    }
}

/// Only the administrator's page may name the engine's address or its models.
fn page(ledger: &Path, budgets: &Value, tenant: Option<&str>, page: Page, query: &str) -> String {
    let settings = Settings::from_json(PRICES).unwrap();
    let budgets = Budgets::read(Some(budgets), &settings).unwrap();
    let models = vec![ModelStatus { name: "hidden-adapter".into(), parser: "auto".into(), counts_ids: true }];
    let engine = EngineStatus { name: "hidden".into(), summary: "", wants_key: true, models, fixes: Fixes::default() };
    let sidecar = SidecarStatus { upstream: "http://hidden".into(), engine: Some(engine), ..SidecarStatus::default() };
    let mut dashboard = Dashboard::new(Api { ledger, settings: &settings, budgets: &budgets, tenant }, &sidecar);
    dashboard.now = moment(&mut Rng::new(), 1) + SignedDuration::from_hours(1);
    let html = dashboard.render(page, query).unwrap().html;
    assert!(tenant.is_none() || !html.contains("hidden-adapter") && !html.contains("//hidden"), "{html}");
    html
}

#[test]
fn a_viewers_answer_is_the_same_whether_or_not_others_have_records() {
    let own_budgets = json!([{"per": "tenant", "period": "month", "cost": 5}]);
    let all_budgets = json!([
        {"per": "tenant", "names": ["secret-0"], "period": "month", "cost": 7},
        {"per": "user", "period": "month", "tokens": 9},
        own_budgets[0],
    ]);
    let (mut told_apart, mut with_own_data, mut pages_with_own_data) = (0, 0, 0);
    for (seed, own_records) in [(1, 0), (2, 3), (3, 200)] {
        let (folder, random) = (TempDir::new().unwrap(), &mut Rng::with_seed(seed));
        let mut records: Vec<_> = (0..own_records + 300).map(|number| record(random, number, number >= 300)).collect();
        records[300..].iter_mut().enumerate().for_each(|(number, record)| record.id = format!("own-{number}"));
        random.shuffle(&mut records);
        let alone =
            ledger(folder.path(), "alone", &Vec::from_iter(records.iter().filter(|it| it.id.starts_with("own"))));
        let among = ledger(folder.path(), "among", &Vec::from_iter(&records));
        for round in 0..120 {
            let route = if round % 30 == 0 { Route::Budgets } else { pick(random, &[Route::Report, Route::Requests]) };
            let query = query(random, &Vec::from_iter(route.parameters().into_iter().map(|(name, _)| name)));
            let seen = answer(&among, &all_budgets, Some(VIEWER), route, &query);
            assert_eq!(seen, answer(&alone, &own_budgets, Some(VIEWER), route, &query), "{route:?} {query}");
            told_apart += usize::from(seen != answer(&among, &all_budgets, None, route, &query));
            with_own_data += usize::from(seen.is_ok_and(|text| text.contains("own-")));
        }
        for (round, shown) in Page::ALL.into_iter().cycle().take(48).enumerate() {
            let own_parameters: &[&str] = match shown {
                Page::Usage => &["by", "by", "sort", "top", "search"],
                Page::Requests => &["id", "id", "cursor", "limit"],
                _ => &[],
            };
            let parameters = ["from", "to", "tenant", "session", "exclude"].iter().chain(own_parameters);
            let query = match shown {
                Page::Request => format!("id={}", value(random, "id")),
                Page::Budgets => String::new(),
                _ => {
                    let range = if round % 4 < 2 { "all" } else { "yesterday" };
                    format!("range={range}&{}", query(random, &Vec::from_iter(parameters.map(|it| (*it).to_owned()))))
                }
            };
            let seen = page(&among, &all_budgets, Some(VIEWER), shown, &query);
            assert_eq!(seen, page(&alone, &own_budgets, Some(VIEWER), shown, &query), "{shown:?} {query}");
            pages_with_own_data += usize::from(seen.contains(">own-"));
        }
    }
    assert!(pages_with_own_data > 15, "{pages_with_own_data}");
    // Or the queries would be too narrow to show a leak.
    assert!(told_apart > 80 && with_own_data > 15, "{told_apart} {with_own_data}");
}

#[test]
fn only_the_administrator_gets_the_cache_models_figures() {
    let (folder, mut record) = (TempDir::new().unwrap(), record(&mut Rng::with_seed(5), 0, true));
    (record.reusable_tokens, record.lost_tokens) = (Some(777_777), Some(777_777));
    (record.cache_curve, record.prefix) = (Some("777777".into()), Some("777777".into()));
    let path = ledger(folder.path(), "ledger", &[&record]);
    let ask = |tenant, route| answer(&path, &json!([]), tenant, route, "");
    assert_eq!([None, Some(VIEWER)].map(|it| ask(it, Route::Requests).unwrap().matches("777777").count()), [4, 0]);
    assert!(ask(None, Route::Cache).unwrap().contains("missed_tokens"));
    assert_eq!(ask(Some(VIEWER), Route::Cache), Err("admin only".into()));
    for (shown, query, figure) in [(Page::Request, "id=own-0", "777777"), (Page::Cache, "range=all", "Missed")] {
        let has_figure = |tenant| page(&path, &json!([]), tenant, shown, query).contains(figure);
        assert_eq!([None, Some(VIEWER)].map(has_figure), [true, false], "{shown:?}");
    }
}

#[test]
fn an_answer_that_would_take_too_much_memory_is_refused() {
    let (folder, random) = (TempDir::new().unwrap(), &mut Rng::with_seed(4));
    let mut records: Vec<_> = (0..10_001).map(|number| record(random, number, true)).collect();
    // In tests a report holds 1,000 whole rows, and 2,000 names.
    for (number, record) in records.iter_mut().enumerate() {
        (record.session, record.user) = (Some((number % 1500).to_string()), Some(record.id.clone()));
    }
    let path = ledger(folder.path(), "ledger", &Vec::from_iter(&records));
    let ask = |route, query| answer(&path, &json!([]), None, route, query);
    for query in ["by=session", "by=session&top=1000000", "by=session&top=5&sort=ttft_p99_ms", "by=user&top=5"] {
        assert!(ask(Route::Report, query).unwrap_err().contains("too many rows"), "{query}");
    }
    assert!(ask(Route::Report, "by=session&top=5").unwrap().contains(r#""other_groups": 1495"#));
    assert!(ask(Route::Requests, "format=csv").unwrap_err().contains("more than 10,000 requests match"));
    assert!(ask(Route::Requests, "format=csv&limit=2").unwrap().contains(r#"Some("format=csv&limit=2&cursor="#));
}
