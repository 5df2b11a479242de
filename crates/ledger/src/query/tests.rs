//! Queries against plain loops over the same records. Segments hold 128 records here, and a top N 8 totals.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Connection;
use serde_json::json;
use tempfile::TempDir;
use toktally_core::{Record, Settings};

use super::*;
use crate::store::rows::Inserter;
use crate::store::{DAY_US, HOUR_US, forget, index, open, retention, sinks};

const NOW_US: i64 = 20_800 * DAY_US;
const PRICES: &str = r#"{"prices": {
    "m": [{"input": 1, "request": 0.5}, {"from": "2026-12-10T12:30:00Z", "input": 2, "above": {"prompt_tokens": 500, "output": 9}}],
    "base": {"output": 3, "audio_minute": 0.01}
}}"#;

/// 600 records in no order over the five days before `NOW_US`, of which the last 88 are not indexed.
struct Ledger {
    _folder: TempDir,
    path: PathBuf,
    db: Connection,
    records: Vec<Record>,
}

impl Ledger {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("ledger.db");
        let (mut db, mut random) = (open::for_writing(&path).unwrap(), fastrand::Rng::with_seed(7));
        let records: Vec<_> = (0..600).map(|number| record(number, &mut random)).collect();
        Inserter::new(&db, "records").unwrap().insert(&records).unwrap();
        while index::build_next(&mut db).unwrap() {}
        Self { _folder: folder, path, db, records }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::open(&self.path).unwrap()
    }

    fn keep_days(&mut self, days: f64, now_us: i64) {
        while retention::delete_some(&mut self.db, Duration::from_secs_f64(days * 86_400.0), now_us).unwrap() {}
    }

    /// Over many ranges and filters, the listing and the totals by user are those of `self.records`.
    fn check(&self) {
        let (snapshot, settings) = (self.snapshot(), Settings::from_json(PRICES).unwrap());
        let mut random = fastrand::Rng::with_seed(8);
        for round in 0..60 {
            let mut ends = [moment(&mut random), moment(&mut random)];
            ends.sort();
            let [since, until] = ends.map(|time| Some(time).filter(|_| round > 2));
            let mut selection = Selection { since, until, ..Selection::default() };
            let (key, value, passes): (_, _, fn(&Record) -> bool) = match round % 3 {
                0 => ("api", "CHAT", |_| true),
                1 => ("session", "s3", |record| record.session.as_deref() == Some("s3")),
                _ => ("tag:team", NO_NAME, |record| record.tags.is_empty()),
            };
            selection.add_typed(key.parse().unwrap(), value, false).unwrap();
            let is_selected = |record: &&Record| selection.range_us().contains(&time_us(record)) && passes(record);
            let mut wanted: Vec<_> = self.records.iter().filter(is_selected).cloned().collect();
            wanted.sort_by_key(|record| (time_us(record), record.id.clone()));
            assert_eq!(listed(&snapshot, &selection), wanted);

            let mut by_user = BTreeMap::<_, Totals>::new();
            for record in &wanted {
                let totals = by_user.entry(record.user.clone()).or_default();
                totals.count(record, settings.pricing().cost(record));
                totals.ttft_ms.count(crate::histogram::bucket(record.ttft_ms.unwrap()));
            }
            let grouping = Grouping { keys: vec![Key::Field("user")], ..Grouping::default() };
            let [table] = snapshot.tables(&selection, settings.pricing(), [&grouping]).unwrap();
            let found: Vec<_> = table.rows.iter().map(|row| (&row.labels[0].text, sums(&row.totals))).collect();
            assert_eq!(found, Vec::from_iter(by_user.iter().map(|(user, totals)| (user, sums(totals)))));
            let counts = BTreeMap::from_iter(snapshot.counts(&selection, &grouping.keys).unwrap().remove(0));
            assert!(counts.into_iter().eq(by_user.into_iter().map(|(user, it)| (user, it[Sum::Requests] as u64))));
        }
    }
}

fn record(number: usize, random: &mut fastrand::Rng) -> Record {
    let record = json!({
        "v": 1, "id": format!("r{number}"), "time": moment(random).to_string(), "api": "chat",
        "model": random.choice([None, Some(""), Some("m")]), "served_model": random.choice([None, Some("base")]),
        "user": random.bool().then(|| format!("u{}", random.u8(..30))), "session": format!("s{}", number / 100),
        "tags": random.choice([json!({}), json!({"team": "a"})]), "response_id": format!("chatcmpl-{number}"),
        "prompt_tokens": if number.is_multiple_of(100) { i64::MAX } else { random.i64(0..1000) },
        "cached_tokens": random.u8(..), "completion_tokens": random.u8(100..), "reasoning_tokens": random.u8(..100),
        "usage_source": random.choice(["engine", "estimate"]), "reasoning_source": random.choice(["token_ids", "tokenizer"]),
        "cached_source": random.choice(["engine", "model"]), "cached_missing": random.bool(),
        "outcome": random.choice(["completed", "aborted", "failed"]), "cut_in_thought": random.bool(),
        "audio_seconds": random.f64() * 5.0, "ttft_ms": number * 7 % 900,
    });
    serde_json::from_value(record).unwrap()
}

/// Often on the edge of an hour or a day, or a microsecond from it.
fn moment(random: &mut fastrand::Rng) -> Timestamp {
    let grain = [1, HOUR_US, DAY_US][random.usize(..3)];
    Timestamp::from_microsecond(NOW_US - random.i64(1..=5 * DAY_US / grain) * grain + random.i64(-1..=1)).unwrap()
}

fn time_us(record: &Record) -> i64 {
    record.time.parse::<Timestamp>().unwrap().as_microsecond()
}

fn sums(totals: &Totals) -> Vec<Cell> {
    FIGURES.iter().map(|(_, value)| value(totals)).collect()
}

fn listed(snapshot: &Snapshot, selection: &Selection) -> Vec<Record> {
    let mut records = Vec::new();
    let keep = |stored: Stored| -> crate::Result<_> {
        records.push(stored.record);
        Ok(ControlFlow::Continue(()))
    };
    snapshot.records(selection, Order::OldestFirst, keep).unwrap();
    records
}

#[test]
fn results_are_those_of_the_records_however_far_the_index_has_got() {
    let mut ledger = Ledger::new();
    assert_eq!(ledger.snapshot().unindexed(), 88);
    ledger.check();
    index::clear(&ledger.db).unwrap();
    index::build_next(&mut ledger.db).unwrap();
    assert_eq!((ledger.snapshot().unindexed(), index::backlog(&ledger.db).unwrap()), (472, 384));
    ledger.check();
}

#[test]
fn a_top_n_has_the_largest_rows_even_if_they_come_late() {
    let (ledger, settings) = (Ledger::new(), Settings::from_json(PRICES).unwrap());
    for (sort, reverse) in [(Sort::Cost, false), (Sort::Cost, true), (Sort::Tokens, false)] {
        let all = Grouping { keys: vec![Key::Field("user")], sort, reverse, ..Grouping::default() };
        let top = Grouping { top: Some(3), ..all.clone() };
        let [mut all, top] = ledger.snapshot().tables(&Selection::default(), settings.pricing(), [&all, &top]).unwrap();
        let mut others = Totals::default();
        all.rows.drain(3..).for_each(|row| others.add(&row.totals));
        let rows = |table: &Table| Vec::from_iter(table.rows.iter().map(|row| (row.labels.clone(), sums(&row.totals))));
        assert_eq!((rows(&top), sums(&top.others), sums(&top.total)), (rows(&all), sums(&others), sums(&all.total)));
        assert_eq!(top.other_groups, 28);
    }
}

#[test]
fn a_top_n_by_any_plain_sum_has_the_largest_figures() {
    let (ledger, settings) = (Ledger::new(), Settings::from_json(PRICES).unwrap());
    for word in ["requests", "aborted", "failed", "prompt_tokens", "completion_tokens"] {
        let all = Grouping { keys: vec![Key::Field("user")], sort: word.parse().unwrap(), ..Grouping::default() };
        let top = Grouping { top: Some(12), ..all.clone() };
        let tables = ledger.snapshot().tables(&Selection::default(), settings.pricing(), [&all, &top]).unwrap();
        let [largest, found] =
            tables.map(|it| Vec::from_iter(it.rows[..12].iter().map(|row| all.sort.value(&row.totals))));
        assert!(all.sort.addend().is_some() && found == largest, "{word}");
    }
}

#[test]
fn a_top_n_breaks_ties_as_the_whole_table_does() {
    let (ledger, settings) = (Ledger::new(), Settings::default());
    let (user, day) = (Key::Field("user"), Key::Period(Period::Day));
    for (keys, reverse) in
        [(vec![user.clone()], false), (vec![user.clone(), day.clone()], false), (vec![day, user], true)]
    {
        let all = Grouping { keys, sort: Sort::Requests, reverse, ..Grouping::default() };
        let top = Grouping { top: Some(12), ..all.clone() };
        let tables = ledger.snapshot().tables(&Selection::default(), settings.pricing(), [&all, &top]).unwrap();
        let [first, found] = tables.map(|it| Vec::from_iter(it.rows[..12].iter().map(|row| row.labels.clone())));
        assert_eq!(found, first);
    }
}

#[test]
fn a_search_keeps_the_rows_that_it_finds_and_leaves_the_total_as_it_was() {
    let (ledger, settings) = (Ledger::new(), Settings::from_json(PRICES).unwrap());
    let grouping = |query| parse_query::<RowOptions>(query).unwrap().grouping(true);
    let [all, found] = ["by=user&sort=cost", "by=user&search=U2&top=10"].map(grouping);
    let [mut all, found] = ledger.snapshot().tables(&Selection::default(), settings.pricing(), [&all, &found]).unwrap();
    all.rows.retain(|row| row.labels[0].text.as_deref().is_some_and(|user| user.starts_with("u2")));
    let rows = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| (row.labels.clone(), sums(&row.totals))));
    assert_eq!((rows(&found.rows), sums(&found.total)), (rows(&all.rows[..10]), sums(&all.total)));
    assert_eq!(found.other_groups, 21);
}

#[test]
fn pages_give_each_record_once_newest_first() {
    let (ledger, everything) = (Ledger::new(), Selection::default());
    let (snapshot, mut after, mut paged) = (ledger.snapshot(), None::<Cursor>, Vec::new());
    for _ in 0..600 / 25 {
        let page = snapshot.page(&everything, after.as_ref(), 25).unwrap();
        paged.extend(page.records.into_iter().map(|stored| stored.record));
        after = page.next.map(|cursor| cursor.to_string().parse().unwrap());
    }
    paged.reverse();
    assert_eq!((paged, after), (listed(&snapshot, &everything), None));
}

#[test]
fn an_id_is_found_in_the_index_and_beyond_it() {
    let ledger = Ledger::new();
    let snapshot = ledger.snapshot();
    for (id, number) in [("r0", 0), ("chatcmpl-127", 127), ("chatcmpl-128", 128), ("chatcmpl-599", 599)] {
        let selection = Selection { id: Some(id.into()), ..Selection::default() };
        assert_eq!(listed(&snapshot, &selection), [ledger.records[number].clone()]);
        assert!(snapshot.candidates(&selection).unwrap().len() <= 2);
    }
}

#[test]
fn retention_takes_old_records_out_of_the_index_too() {
    let mut ledger = Ledger::new();
    ledger.keep_days(2.5, NOW_US);
    ledger.records.retain(|record| time_us(record) >= NOW_US - 5 * DAY_US / 2);
    assert!((1..600).contains(&ledger.records.len()));
    ledger.check();
    ledger.keep_days(0.0, NOW_US);
    for table in ["records", "segments", "segment_columns", "segment_hashes"] {
        assert_eq!(ledger.db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)), Ok(0));
    }
}

#[test]
fn retention_waits_for_the_slowest_sink_until_it_is_long_gone() {
    let mut ledger = Ledger::new();
    for (name, shipped) in [("slow", 100), ("quick", 500)] {
        sinks::register(&ledger.db, name, NOW_US).unwrap();
        sinks::advance(&ledger.db, name, shipped, &format!("r{}", shipped - 1), NOW_US).unwrap();
    }
    ledger.keep_days(1.0, NOW_US + 29 * DAY_US);
    ledger.records.drain(..100);
    ledger.check();
    sinks::register(&ledger.db, "quick", NOW_US + 31 * DAY_US).unwrap();
    ledger.keep_days(1.0, NOW_US + 31 * DAY_US);
    assert_eq!(listed(&ledger.snapshot(), &Selection::default()).len(), 100);
}

#[test]
fn a_forgotten_user_is_out_of_the_index_too() {
    let mut ledger = Ledger::new();
    for segment in forget::segments_of(&ledger.db, "u7").unwrap() {
        forget::clear_name(&mut ledger.db, segment, "u7", "u7").unwrap();
    }
    assert!(ledger.records.iter_mut().filter_map(|record| record.user.take_if(|user| user == "u7")).count() > 0);
    ledger.check();
}

#[test]
fn a_query_string_gives_the_options_of_the_command_line() {
    let query =
        "since=2026-12&time_zone=Europe%2FBerlin&user=A%40b.c&user=x&model=&finish_reason=LENGTH&exclude=tag:k%3Dv";
    let selection = parse_query::<SelectionOptions>(query).unwrap().selection(&Settings::default()).unwrap();
    let words = ["since 2026-12-01T00:00:00+01:00", "user a@b.c or x", "finish_reason length", "not tag:k v"];
    assert_eq!(selection.describe(), words);
    for (query, cause) in [("usr=a", "usr"), ("since=soon", "is not a time"), ("help=1", "help")] {
        assert!(parse_query::<SelectionOptions>(query).err().unwrap().contains(cause), "{query}");
    }
}
