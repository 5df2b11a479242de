//! The HTTP API, held against the commands and against its own description.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toktally_replay::{Answer, MODEL, Request};

use crate::scene::{Scene, chat, old_record};

const SETTINGS: &str = "currency = 'EUR'\ntime_zone = 'Europe/Berlin'\nprices.'*' = { input = 0.5, output = 2 }\n\
                        tenant.header = 'x-team'\nbudgets = [{ per = 'tenant', period = 'month', cost = 9 }]\n";

/// With three requests from now and four from 2024.
fn start() -> Scene {
    let scene = Scene::start(SETTINGS);
    for (team, user) in [("=search", "anna@example.com"), ("ads", "ben"), ("ads", "Anna@example.com")] {
        assert_eq!(scene.send(&chat(MODEL, false).header("x-team", team).header("x-forwarded-user", user)).status, 200);
    }
    scene.import((0..4).map(old_record));
    scene
}

fn get(scene: &Scene, path: &str) -> Answer {
    Request::get(path).send(([127, 0, 0, 1], scene.sidecar.admin_port()).into()).unwrap()
}

fn json_at(scene: &Scene, path: &str) -> Value {
    let answer = get(scene, path);
    assert_eq!(answer.headers["content-type"], "application/json", "{path}");
    serde_json::from_slice(&answer.body).unwrap()
}

fn command(scene: &Scene, words: &str) -> String {
    let output = scene.run(words);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_api_answers_what_the_commands_print() {
    let scene = start();
    for (path, words) in [
        ("/api/report", "report --format json"),
        ("/api/report?by=tenant,day&format=CSV&split=100", "report --by tenant,day --format csv --split 100"),
        (
            "/api/report?by=user&user=ANNA%40example.com&top=1",
            "report --by user --user anna@example.com --top 1 --format json",
        ),
        (
            "/api/report/?until=2024-03-01&time-zone=UTC&model=",
            "report --until 2024-03-01 --time-zone UTC --format json",
        ),
        ("/api/requests?tenant=%3Dsearch&format=csv", "export --tenant =search --format csv"),
        ("/api/cache?by=tenant", "cache --by tenant --format json"),
        ("/api/cache?format=csv", "cache --format csv"),
        ("/api/budgets", "budgets --format json"),
        ("/api/budgets?format=csv", "budgets --format csv"),
    ] {
        assert_eq!(get(&scene, path).text(), command(&scene, words), "{path}");
    }
    let total = json_at(&scene, "/api/report?tenant=ads")["total"].take();
    assert_eq!((&total["requests"], &total["cost"]), (&json!(2), &json!("0.000058")));
    let csv = get(&scene, "/api/budgets?format=csv");
    assert_eq!(csv.headers["content-type"], "text/csv; charset=utf-8");
    assert!(csv.text().contains("\ntenant,'=search,month,cost,9,0.000029,"), "{}", csv.text());
}

#[test]
fn pages_give_each_record_once_and_newest_first_while_more_arrive() {
    let scene = start();
    let export = command(&scene, "export");
    let expected: Vec<Value> = export.lines().rev().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (mut listed, mut query) = (Vec::new(), Some("?limit=2".to_owned()));
    while let Some(path) = query.map(|query| format!("/api/requests{query}")) {
        let (answer, page) = (get(&scene, &path), json_at(&scene, &path));
        listed.extend(page["requests"].as_array().unwrap().iter().cloned());
        query = page["next"].as_str().map(|cursor| format!("?limit=2&cursor={cursor}"));
        let link = answer.headers.get("link").map(|link| link.to_str().unwrap().to_owned());
        assert_eq!(link, query.as_ref().map(|query| format!("<{query}>; rel=\"next\"")));
        scene.chat(1);
    }
    assert_eq!((listed.len(), &listed), (7, &expected));
    let found = json_at(&scene, &format!("/api/requests?id={}", expected[1]["id"].as_str().unwrap()));
    assert_eq!(found, json!({"requests": [expected[1]], "next": null}));
}

#[test]
fn a_mistake_is_a_400_that_names_its_cause() {
    let scene = start();
    for (path, cause) in [
        ("/api/report?tennant=ads", "unknown parameter \"tennant\"; /api/report takes by, "),
        ("/api/report?limit=", "unknown parameter \"limit\""),
        ("/api/report?since=01/02/2026", "for 'since <TIME>': \"01/02/2026\" is not a time"),
        ("/api/report?time_zone=Berlin", "for 'time_zone <NAME>': \"Berlin\" is not a time zone"),
        ("/api/report?split=5&tenant=nobody", "no cost and no tokens"),
        ("/api/requests?outcome=done", "write one of completed, aborted, failed"),
        ("/api/requests?limit=10001", "1..=10000"),
        ("/api/requests?cursor=2", "the `next` of an earlier page"),
    ] {
        let message = json_at(&scene, path)["error"]["message"].take();
        assert!(get(&scene, path).status == 400 && message.as_str().unwrap().contains(cause), "{path}: {message}");
    }
    assert_eq!(get(&scene, "/api/users").status, 404);
}

#[test]
fn the_description_has_the_real_parameters_and_the_real_answers() {
    let scene = start();
    let description = json_at(&scene, "/api/openapi.json");
    let own = ["config", "ledger", "help"];
    for (path, name, extra) in [
        ("/api/report", "report", &[][..]),
        ("/api/requests", "export", &["cursor", "limit"]),
        ("/api/budgets", "budgets", &[]),
    ] {
        let operation = &description["paths"][path]["get"];
        let parameters = operation["parameters"].as_array().unwrap();
        let help = command(&scene, &format!("{name} -h"));
        let flags = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next());
        let flags =
            flags.filter(|flag| !own.contains(flag)).chain(extra.iter().copied()).map(|flag| flag.replace('-', "_"));
        let described = parameters.iter().map(|parameter| parameter["name"].as_str().unwrap().to_owned());
        assert_eq!(described.collect::<BTreeSet<_>>(), flags.collect(), "{path}");

        for parameter in parameters {
            let (name, schema) = (parameter["name"].as_str().unwrap(), &parameter["schema"]);
            assert_ne!(parameter["description"], "", "{name}");
            for value in examples(name, schema) {
                let answer = get(&scene, &format!("{path}?{name}={value}"));
                let media_type = answer.headers["content-type"].to_str().unwrap().split(';').next().unwrap();
                assert_eq!(answer.status, 200, "{name}={value}: {}", answer.text());
                let content = operation["responses"]["200"]["content"].get(media_type).expect(media_type);
                if let Some(schema) = content.get("schema") {
                    check(&serde_json::from_slice(&answer.body).unwrap(), schema, &description);
                }
                let twice = get(&scene, &format!("{path}?{name}={value}&{name}={value}"));
                assert_eq!(twice.status == 200, schema["type"] == "array", "{name} may be repeated only as an array");
            }
        }
        let error = &operation["responses"]["400"]["content"]["application/json"]["schema"];
        check(&json_at(&scene, &format!("{path}?unknown=1")), error, &description);
    }
    assert_eq!(description["paths"].as_object().unwrap().len(), 4);
}

fn examples<'a>(name: &str, schema: &'a Value) -> Vec<&'a str> {
    if let Some(words) = schema["enum"].as_array() {
        return words.iter().map(|word| word.as_str().unwrap()).collect();
    }
    vec![match name {
        _ if schema["type"] == "boolean" => "false",
        _ if schema["type"] == "integer" => "2",
        "since" | "until" => "2025-01-01",
        "time_zone" => "UTC",
        "by" => "user",
        "sort" => "cost",
        "split" => "10.50",
        "tag" | "exclude" => "user%3Dben",
        "cursor" => "1709251199999000_old-2",
        _ => "(none)",
    }]
}

/// Each member must be described and be of its type, and none that is required may be missing.
fn check(value: &Value, schema: &Value, description: &Value) {
    let schema = schema["$ref"].as_str().map_or(schema, |place| description.pointer(&place[1..]).unwrap());
    let kinds: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(number) if number.is_u64() => &["integer", "number"],
        Value::Number(_) => &["number"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    let allowed = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    assert!(kinds.iter().any(|kind| allowed.contains(&json!(kind))), "{value} is not {schema}");
    value.as_array().into_iter().flatten().for_each(|item| check(item, &schema["items"], description));
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(name.as_str().unwrap()).is_some(), "{name} is missing from {value}");
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        let described = schema["properties"].get(name).or(schema.get("additionalProperties"));
        check(member, described.unwrap_or_else(|| panic!("{name} is not described")), description);
    }
}
