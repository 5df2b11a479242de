//! Lists the names that a build offers, by running it. A release's lists are its `*.names` files, a name a line.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use toktally_replay::Engine;
use toktally_testkit::{json_lines, wait_for, wait_until};

use crate::hosts::{Subject, admin_page, broken_sink, otlp_logs, otlp_receiver};
use crate::traffic;

pub(crate) type Names = BTreeSet<String>;

/// Labels whose values are our words, and not a client's.
const WORD_LABELS: [&str; 7] =
    ["outcome", "kind", "sink", "error_type", "gen_ai_token_type", "gen_ai_operation_name", "gen_ai_provider_name"];

/// Commands, flags with their aliases, variables, and the words that flags take, all from `--help`.
pub(crate) fn command_line(subject: &Subject) -> Names {
    let mut names = Names::new();
    // The help of `toktally` hides `generate`.
    let mut commands = vec![String::new(), "generate".to_owned()];
    while let Some(command) = commands.pop() {
        let help = subject.stdout(&subject.release, &format!("{command} --help"));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let subcommands = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(subcommands.map(|name| format!("{command} {name}").trim().to_owned()));
        names
            .extend(flags(&help).into_iter().map(|(kind, name)| format!("{kind} {command} {name}").replace("  ", " ")));
    }
    names
}

fn flags(help: &str) -> Vec<(&'static str, String)> {
    let (mut found, mut flag) = (Vec::new(), "");
    for line in help.lines() {
        // A flag's description is indented further than the flag.
        if line.starts_with("  -") || line.starts_with("      --") {
            for spelling in line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|it| it.starts_with('-'))
            {
                flag = spelling;
                found.push(("flag", flag.to_owned()));
            }
        }
        let list = |title: &str| line.split_once(title).and_then(|(_, rest)| rest.split([']', '=']).next());
        found.extend(list("[env: ").map(|name| ("variable", format!("{flag} {name}"))));
        let aliases = list("[aliases: ").or(list("[alias: ")).into_iter().flat_map(|list| list.split(", "));
        found.extend(aliases.map(|alias| ("flag", alias.to_owned())));
        let described = line.trim_start().strip_prefix("- ").and_then(|rest| rest.split(':').next());
        let words = list("[possible values: ").or(described).into_iter().flat_map(|list| list.split(", "));
        found.extend(words.map(|word| ("word", format!("{flag} {word}").trim().to_owned())));
    }
    found
}

/// The keys of the settings file, from its schema. `*` stands for a name of the user's.
pub(crate) fn settings(subject: &Subject) -> Names {
    fn collect(schema: &Value, root: &Value, path: &str, names: &mut Names) {
        let reference = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        let choices = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        reference.into_iter().chain(choices).for_each(|part| collect(part, root, path, names));
        let named = schema["properties"].as_object().into_iter().flatten().map(|(key, part)| (key.as_str(), part));
        let free = Some(&schema["additionalProperties"]).filter(|part| part.is_object());
        for (key, part) in named.chain(free.map(|part| ("*", part))) {
            names.insert(format!("{path}{key}"));
            collect(part, root, &format!("{path}{key}."), names);
        }
    }
    let schema = serde_json::from_str(&subject.stdout(&subject.release, "generate schema")).unwrap();
    let mut names = Names::new();
    collect(&schema, &schema, "", &mut names);
    names
}

/// The admin port's routes, the metrics, the record's fields and the OTLP attributes.
pub(crate) fn sidecar(subject: &Subject) -> Names {
    let (engine, receiver, clickhouse) = (Engine::start().unwrap(), otlp_receiver(), broken_sink());
    let sidecar = subject.sidecar(&engine, Path::new("ledger.db"), &clickhouse.url(), &receiver.url()).start();
    let count = traffic::send(&engine, sidecar.addr());
    let mut names = Names::new();
    sidecar.wait_for_records(count).iter().for_each(|record| add_keys(record, "record ", &mut names));
    let logs = wait_for("the OTLP logs", || Some(otlp_logs(&receiver)).filter(|logs| logs.len() >= count));
    for log in logs {
        names.insert(format!("otlp event {}", log.event_name));
        names.extend(log.attributes.iter().map(|attribute| format!("otlp attribute {}", attribute.key)));
    }
    let routes = ["/", "/health", "/ready", "/metrics"].into_iter();
    names.extend(routes.filter(|path| admin_page(&sidecar, path).0 == 200).map(|path| format!("route {path}")));
    add_metrics(&admin_page(&sidecar, "/metrics").1, &mut names);
    names
}

/// The filter's state, its record's fields and its metrics, in real Envoy.
pub(crate) fn filter(subject: &Subject, module: &Path) -> Names {
    let engine = Engine::start().unwrap();
    let envoy = subject.envoy(module, &engine);
    let count = traffic::send(&engine, envoy.addr());
    wait_until("the access log", || envoy.records().len() >= count);
    let mut names = Names::new();
    envoy.records().iter().for_each(|record| add_keys(record, "record ", &mut names));
    // The release's configuration logs each piece of filter state under its own name.
    for line in json_lines(&envoy.access_log_path()) {
        let set = line.as_object().unwrap().iter().filter(|(key, value)| key.starts_with("wasm.") && !value.is_null());
        names.extend(set.map(|(key, _)| format!("state {key}")));
    }
    add_metrics(&envoy.metrics(), &mut names);
    names
}

/// The columns of `report` and `export`, with their places, and the keys of each command's JSON.
pub(crate) fn outputs(subject: &Subject) -> Names {
    let (folder, mut names) = (subject.open("ledger.db"), Names::new());
    for command in ["report --by model,tenant,api,day", "export"] {
        let csv = subject.stdout(folder.path(), &format!("{command} --config settings.toml --format csv"));
        let columns = csv.lines().next().unwrap().split(',').zip(1..);
        names.extend(columns.map(|(column, place)| format!("{command}: column {place:02} {column}")));
    }
    add_keys(&subject.contents(folder.path()), "", &mut names);

    let (engine, empty) = (Engine::start().unwrap(), TempDir::new().unwrap());
    let mut add = |folder: &Path, command: &str, options: String| {
        // An audit and a reconciliation put their verdict in the exit status.
        let output = subject.run(folder, &format!("{command} {options}"));
        let result = serde_json::from_slice(&output.stdout);
        let result = result.unwrap_or_else(|_| panic!("{command}: {}", String::from_utf8_lossy(&output.stderr)));
        add_keys(&result, &format!("{command}: "), &mut names);
    };
    let url = engine.url();
    add(
        folder.path(),
        "reconcile",
        format!("--upstream {url} --ledger ledger.db --for 1ms --settle 1ms --format json"),
    );
    for (measure, options) in [
        ("serve", "--num-prompts 2 --input-len 32 --save-detailed"),
        ("serve", "--num-prompts 2 --input-len 32 --backend openai-embeddings"),
        ("ttft", "--input-len 32 --repeats 1"),
        ("tpot", "--input-len 32 --repeats 1"),
        ("batch", "--input-len 32 --repeats 1 --batch-size 2"),
        ("rate", "--input-len 32 --repeats 1 --request-rate inf --num-prompts 2"),
        ("audit", "--num-prompts 2"),
    ] {
        add(empty.path(), &format!("bench {measure}"), format!("{options} --base-url {url} --json"));
    }
    names
}

/// The path of each key, at any depth. The items of a list share their list's path.
fn add_keys(value: &Value, path: &str, names: &mut Names) {
    value.as_array().into_iter().flatten().for_each(|item| add_keys(item, path, names));
    for (key, member) in value.as_object().into_iter().flatten() {
        names.insert(format!("{path}{key}"));
        add_keys(member, &format!("{path}{key}."), names);
    }
}

/// Each metric of a Prometheus page with its type, each of its labels, and the values of [`WORD_LABELS`].
fn add_metrics(page: &str, names: &mut Names) {
    names.extend(page.lines().filter_map(|line| Some(format!("metric {}", line.strip_prefix("# TYPE ")?))));
    for (metric, labels) in page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('{')) {
        // Once escapes are gone, quotation marks separate names from values.
        let labels = labels.replace("\\\\", "").replace("\\\"", "");
        for pair in labels.split('"').collect::<Vec<_>>().chunks_exact(2) {
            let label = pair[0].trim_matches([',', '=']);
            let word = if WORD_LABELS.contains(&label) { format!("={}", pair[1]) } else { String::new() };
            names.insert(format!("label {metric} {label}{word}"));
        }
    }
}
