//! The rules, on a clock of our own, and the reader against `report`'s query. An account follows 10 names here.

use std::path::PathBuf;
use std::sync::Mutex;

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use toktally_core::{Record, Settings};

use super::Budgets;
use super::balances::{Balances, MAX_NAMES};
use super::reader::{Reader, Spending};
use crate::journal::{self, Journal};
use crate::mutex::lock;
use crate::query::{Snapshot, UNAUTHORIZED};
use crate::store::rows::Inserter;
use crate::store::{now_us, open};

const SETTINGS: &str =
    r#"{"time_zone": "Europe/Berlin", "tags": {"Team": ["header:x-team"]}, "prices": {"*": {"input": 1000000}}}"#;

fn settings() -> Settings {
    Settings::from_json(SETTINGS).unwrap()
}

fn read(budgets: Value) -> Result<Budgets, String> {
    Budgets::read(Some(&budgets), &settings())
}

fn us(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_microsecond()
}

fn record(user: &str, tokens: u64) -> Record {
    let record = json!({
        "v": 1, "id": format!("{:x}", fastrand::u64(..)), "time": Timestamp::now().to_string(), "api": "chat",
        "outcome": "completed", "status": 200, "usage_source": "engine", "prompt_tokens": tokens,
        "user": Some(user).filter(|user| !user.is_empty()),
    });
    serde_json::from_value(record).unwrap()
}

fn refusing(period: &str, tokens: u64) -> Value {
    json!({"per": "user", "period": period, "tokens": tokens, "action": "refuse"})
}

fn entries(balances: &Balances) -> Vec<(usize, String, u128)> {
    let entries = balances.accounts.iter().flat_map(|account| account.entries());
    let mut entries: Vec<_> = entries.map(|(place, name, spent)| (place, name.to_owned(), spent)).collect();
    entries.sort();
    entries
}

struct Ledger {
    _folder: TempDir,
    path: PathBuf,
    budgets: Budgets,
    spending: Mutex<Spending>,
}

impl Ledger {
    fn new(budgets: Value) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("ledger.db");
        open::for_writing(&path).unwrap();
        Self { _folder: folder, path, budgets: read(budgets).unwrap(), spending: Mutex::default() }
    }

    fn store(&self, records: &[Record]) {
        Inserter::new(&open::for_writing(&self.path).unwrap(), "records").unwrap().insert(records).unwrap();
    }

    /// One that has read everything.
    fn reader(&self) -> Reader {
        let mut reader = Reader::new(self.path.clone(), self.budgets.clone(), settings());
        reader.catch_up(&self.spending).unwrap();
        reader
    }

    fn refuses(&self, user: &str) -> bool {
        lock(&self.spending).balances.as_ref().unwrap().refusal(&record(user, 0)).is_some()
    }
}

#[test]
fn a_budget_resets_by_the_zones_calendar_and_the_later_reset_is_named() {
    let (last_hour, midnight) = (us("2026-10-24T21:30:00Z"), us("2026-10-24T22:00:00Z"));
    let budgets = read(json!([refusing("day", 10), refusing("month", 20)])).unwrap();
    let (mut balances, anna) = (Balances::new(&budgets, &settings(), last_hour), record("anna", 10));
    assert_eq!(balances.add(&anna, last_hour), [r#"budget of 10 tokens per day for user "anna""#]);
    balances.advance(midnight - 1);
    assert!(balances.refusal(&anna).unwrap().ends_with("It resets at 2026-10-25T00:00:00+02:00."));
    balances.advance(midnight);
    assert_eq!(balances.refusal(&anna), None);
    // A request that began before midnight is the day before's, and still this month's.
    assert_eq!(balances.add(&anna, last_hour), [r#"budget of 20 tokens per month for user "anna""#]);
    balances.add(&anna, midnight);
    assert!(balances.refusal(&anna).unwrap().ends_with("It resets at 2026-11-01T00:00:00+01:00."));
}

#[test]
fn a_budget_with_names_replaces_the_general_ones_of_its_kind() {
    let named = json!({"per": "user", "names": ["Anna@x.org", 7], "period": "month", "cost": 30, "action": "refuse"});
    let team = json!({"per": "TAG:team", "names": ["red"], "period": "day", "tokens": 0, "action": "refuse"});
    let mut balances = Balances::new(&read(json!([refusing("day", 10), named, team])).unwrap(), &settings(), 0);
    let users = ["anna@x.org", "7", "ben", ""];
    users.iter().for_each(|user| drop(balances.add(&record(user, 20), 0)));
    assert_eq!(users.map(|user| balances.refusal(&record(user, 0)).is_some()), [false, false, true, true]);
    assert!(balances.refusal(&record("", 0)).unwrap().contains("for requests without a user"));
    let mut in_team = record("7", 0);
    in_team.tags.insert("Team".into(), "red".into());
    assert!(balances.refusal(&in_team).unwrap().contains(r#"tag:Team "red""#));
}

#[test]
fn names_that_the_engine_did_not_believe_share_one_row() {
    let ledger = Ledger::new(refusing("month", 10));
    let mut reader = ledger.reader();
    let denied = [401, 403].map(|status| {
        let mut record = record("anna", 10);
        record.status = Some(status);
        record
    });
    ledger.store(&denied);
    reader.catch_up(&ledger.spending).unwrap();
    for _ in ["one by one", "from a full read"] {
        assert_eq!(entries(lock(&ledger.spending).balances.as_ref().unwrap()), [(0, UNAUTHORIZED.into(), 20)]);
        assert!(!ledger.refuses("anna"));
        ledger.reader();
    }
}

#[test]
fn a_flood_of_names_is_bounded_and_frees_nobody_who_is_followed() {
    let mut listed = refusing("month", 1);
    listed["names"] = json!(["listed"]);
    let ledger = Ledger::new(json!([refusing("month", 50), listed]));
    let mut reader = ledger.reader();
    let is_full = || lock(&ledger.spending).balances.as_ref().unwrap().is_full();
    let mut spend = |records: Vec<Record>| {
        ledger.store(&records);
        reader.catch_up(&ledger.spending).unwrap();
    };
    spend((0..500).map(|number| record(&format!("refused-{number}"), 0)).chain([record("early", 50)]).collect());
    assert!(!is_full());
    spend((0..500).map(|number| record(&format!("made-up-{number}"), 2)).collect());
    spend(vec![record("late", 50), record("listed", 1), record("", 50)]);
    assert!(is_full());
    assert_eq!(entries(lock(&ledger.spending).balances.as_ref().unwrap()).len(), MAX_NAMES + 2);
    assert_eq!(
        ["early", "listed", "", "late", "new"].map(|user| ledger.refuses(user)),
        [true, true, true, false, false]
    );
    ledger.reader();
    assert_eq!(
        ["early", "listed", "", "late", "new"].map(|user| ledger.refuses(user)),
        [true, true, true, true, false]
    );
}

#[test]
fn a_full_read_takes_no_new_names_once_it_has_too_many_but_counts_those_it_has() {
    let mut listed = refusing("month", 1);
    listed["names"] = json!(["listed"]);
    let ledger = Ledger::new(json!([refusing("month", 50), listed]));
    let flood = (0..2500).map(|number| record(&format!("made-up-{number}"), 2));
    let after = [record("early", 25), record("late", 50), record("listed", 1), record("", 50)];
    ledger.store(&Vec::from_iter([record("early", 25)].into_iter().chain(flood).chain(after)));
    ledger.reader();
    assert_eq!(["early", "listed", "", "late"].map(|user| ledger.refuses(user)), [true, true, true, false]);
}

/// Own records and other sidecars' move to a journal and on to the database, between reads of both kinds.
#[test]
fn each_record_counts_once_wherever_it_is_on_its_way() {
    let ledger = Ledger::new(json!([refusing("month", 1), {"per": "tenant", "period": "month", "cost": 1}]));
    let (mut random, mut reader) = (fastrand::Rng::with_seed(1), ledger.reader());
    let mut journal = Journal::create(&journal::folder(&ledger.path)).unwrap();
    let (mut ended, mut journaled, mut total) = (Vec::new(), Vec::new(), 0);
    for step in 0..300 {
        match if step < 297 { random.u8(..7) } else { [3, 4, 5][step - 297] } {
            kind @ 0..=2 => {
                let tokens = random.u64(1..100);
                let record = record(["anna", "Ben@x.org", "ben@x.org", ""][random.usize(..4)], tokens);
                if kind > 0 {
                    lock(&ledger.spending).add_own(&record, now_us());
                }
                total += u128::from(tokens);
                ended.push(record);
            }
            3 => {
                ended.iter().for_each(|record| journal.append(format!("{}\n", json!(record)).as_bytes()).unwrap());
                journaled.append(&mut ended);
            }
            4 => ledger.store(&std::mem::take(&mut journaled)),
            5 => reader.catch_up(&ledger.spending).unwrap(),
            _ => reader = ledger.reader(),
        }
        let spending = lock(&ledger.spending);
        let counted: u128 = spending.balances.as_ref().unwrap().accounts[0].entries().map(|entry| entry.2).sum();
        let on_its_way = ended.iter().chain(&journaled).filter(|record| !spending.unstored.contains_key(&record.id));
        let unseen: u128 = on_its_way.map(|record| u128::from(record.prompt_tokens.unwrap())).sum();
        assert!(counted <= total, "step {step}: a record counts twice");
        drop(spending);
        if step % 5 == 0 {
            reader.catch_up(&ledger.spending).unwrap();
            let counted: u128 = entries(lock(&ledger.spending).balances.as_ref().unwrap())
                .iter()
                .filter(|entry| entry.0 == 0)
                .map(|entry| entry.2)
                .sum();
            assert!(counted + unseen >= total, "step {step}: a record is missing");
        }
    }
    let fresh =
        Balances::new(&ledger.budgets, &settings(), now_us()).read(&Snapshot::open(&ledger.path).unwrap()).unwrap();
    let spending = lock(&ledger.spending);
    assert_eq!(entries(spending.balances.as_ref().unwrap()), entries(&fresh));
    assert!(spending.unstored.is_empty());
}

#[test]
fn amounts_and_words_as_people_type_them_mean_the_same() {
    let limit =
        |key: &str, amount: Value| read(json!({"Per": " User", "PERIOD": "Week", key: amount})).unwrap().0[0].limit;
    assert_eq!(
        [json!(2_000_000), json!(2e6), json!(" 2_000_000"), json!("2e6")].map(|it| limit("Tokens", it)),
        [2_000_000; 4]
    );
    assert_eq!([json!(1.125), json!("1.1250")].map(|it| limit("cost", it)), [1_125 * 10_u128.pow(12); 2]);
}

#[test]
fn a_bad_budget_is_an_error_that_names_its_key() {
    for (change, key) in [
        (json!({"per": "session"}), "per"),
        (json!({"per": "tag:department"}), "per"),
        (json!({"period": "30d"}), "period"),
        (json!({"action": "block"}), "action"),
        (json!({"names": []}), "names"),
        (json!({"names": "anna, ben"}), "names"),
        (json!({"limit": 5}), "limit"),
        (json!({"Tokens": 5}), "tokens"),
        (json!({"cost": 5}), "cost"),
    ] {
        let mut budget = refusing("day", 1);
        budget.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let error = read(json!([refusing("day", 1), budget])).unwrap_err();
        assert!(error.starts_with(&format!("budgets[1].{key}: ")), "{error}");
    }
    let tokens = [json!(-1), json!("10M"), json!("1,000"), json!("100.000"), json!(100.000), json!(1000.5)];
    let costs = [json!(-1), json!("50,5"), json!("€50"), json!("1.000"), json!(true)];
    for (key, amount) in tokens.map(|it| ("tokens", it)).into_iter().chain(costs.map(|it| ("cost", it))) {
        let error = read(json!({"per": "user", "period": "day", key: amount})).unwrap_err();
        assert!(error.starts_with(&format!("budgets[0].{key}: ")) && error.contains(&amount.to_string()), "{error}");
    }
}
