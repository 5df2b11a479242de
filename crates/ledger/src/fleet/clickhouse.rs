//! ClickHouse's HTTP interface, with rows as JSONEachRow.

use std::io::Write;

use anyhow::Result;
use ureq::http::{HeaderMap, HeaderValue};

use super::endpoint::{Endpoint, Gzipped, Reply};
use super::settings::ClickHouseSettings;
use super::sink::{Failure, Sink};
use super::values::DEFAULT_TABLE;
use crate::Entry;

const TABLE_SQL: &str = include_str!("../../../../deploy/clickhouse/table.sql");
const UNKNOWN_TABLE: u32 = 60;
/// The errors that one row can cause: a value that cannot be parsed or does not suit its column (6 to 349, 691),
/// `throwIf` in a view or a default (395), and a constraint (469). Most come with the status 500.
const ROW_ERRORS: [u32; 13] = [6, 26, 27, 38, 41, 69, 70, 72, 131, 349, 395, 469, 691];

/// One table. Its columns are read before each insert, since it can be replaced or altered at any time.
pub(super) struct ClickHouse {
    endpoint: Endpoint,
    url: String,
    insert_url: String,
    table: String,
    create_table: bool,
    /// What the table lacked at the last insert, or None if its columns could not be read.
    missing: Option<Vec<Column>>,
}

/// A line of `table.sql`.
#[derive(Clone, Copy, PartialEq)]
struct Column {
    name: &'static str,
    data_type: &'static str,
}

impl ClickHouse {
    pub(super) fn new(settings: &ClickHouseSettings) -> Self {
        let table = settings.table.0.clone();
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", &format!("INSERT INTO {table} FORMAT JSONEachRow"))
            // A table that lacks some columns still gets the others.
            .append_pair("input_format_skip_unknown_fields", "1")
            .finish();
        let mut headers = HeaderMap::new();
        if let Some(password) = settings.password() {
            headers.insert("x-clickhouse-user", HeaderValue::from_static("default"));
            headers.insert("x-clickhouse-key", password.0);
        }
        if let Some(user) = &settings.user {
            headers.insert("x-clickhouse-user", user.0.clone());
        }
        Self {
            endpoint: Endpoint::new(settings.url.host(), headers),
            url: settings.url.with("", ""),
            insert_url: settings.url.with("", &query),
            table,
            create_table: settings.create_table,
            missing: Some(Vec::new()),
        }
    }

    /// Creates the table or adds its missing columns, if the settings allow it, and gives those that it still lacks.
    fn prepare_table(&self) -> Result<Option<Vec<Column>>, Failure> {
        let describe = || self.query(&format!("DESCRIBE TABLE {} FORMAT TabSeparated", self.table));
        let description = describe()?;
        if self.create_table && error_code(&description) == Some(UNKNOWN_TABLE) {
            let created = self.acknowledged(&self.query(&TABLE_SQL.replace(DEFAULT_TABLE, &self.table))?);
            created.map_err(|failure| failure.error.context("the table is missing, and cannot be created"))?;
            return Ok(Some(Vec::new()));
        }
        if description.retry_after.is_some() {
            return Err(self.endpoint.refusal(&description));
        }
        match missing_columns(&description) {
            // The same columns as last time mean that adding them has been tried.
            Some(missing) if self.create_table && !missing.is_empty() && self.missing.as_ref() != Some(&missing) => {
                self.add_columns(&missing)?;
                Ok(missing_columns(&describe()?))
            }
            missing => Ok(missing),
        }
    }

    /// A refusal is only logged: the user may lack the right, or another sidecar may have been first.
    fn add_columns(&self, columns: &[Column]) -> Result<()> {
        // A Distributed or Buffer table would take the new columns, and then fail to pass its rows on.
        let definition = self.query(&format!("SHOW CREATE TABLE {}", self.table))?;
        if String::from_utf8_lossy(&definition.body).contains("MergeTree") {
            match self.acknowledged(&self.query(&self.upgrade_statement(columns))?) {
                Ok(()) => tracing::info!("added {} columns to the ClickHouse table {}", columns.len(), self.table),
                Err(failure) => tracing::warn!("cannot add columns to the ClickHouse table: {}", failure.error),
            }
        }
        Ok(())
    }

    fn upgrade_statement(&self, columns: &[Column]) -> String {
        let clauses = columns.iter().map(|Column { name, data_type }| format!("ADD COLUMN {name} {data_type}"));
        format!("ALTER TABLE {} {}", self.table, Vec::from_iter(clauses).join(", "))
    }

    fn log_missing_columns(&self) {
        let table = &self.table;
        match self.missing.as_deref() {
            None => tracing::warn!("cannot DESCRIBE the ClickHouse table {table}, so a missing column would go unseen"),
            Some([]) => tracing::info!("the ClickHouse table {table} has every column"),
            Some(missing) => tracing::warn!(
                "the ClickHouse table lacks {} columns, so only the ledger keeps those fields. To add them, run: {}",
                missing.len(),
                self.upgrade_statement(missing)
            ),
        }
    }

    fn query(&self, sql: &str) -> Result<Reply> {
        self.endpoint.post(&self.url, "text/plain", &Gzipped::of(sql.as_bytes())?)
    }

    fn acknowledged(&self, reply: &Reply) -> Result<(), Failure> {
        // An error can follow a 200 that has already left, and a server that is not ClickHouse has something to say.
        if reply.status == 200 && reply.body.is_empty() {
            return Ok(());
        }
        let mut failure = self.endpoint.refusal(reply);
        failure.blames_batch |= error_code(reply).is_some_and(|code| ROW_ERRORS.contains(&code));
        Err(failure)
    }
}

impl Sink for ClickHouse {
    const NAME: &'static str = ClickHouseSettings::SINK;
    /// ClickHouse prefers few and large inserts, but a batch is in the sidecar's memory: this is about 2 MiB.
    const MAX_BATCH: usize = 4000;

    fn send(&mut self, entries: &[&Entry]) -> Result<u64, Failure> {
        let missing = self.prepare_table()?;
        let rows = Gzipped::new(|body| entries.iter().try_for_each(|entry| Ok(body.write_all(&row(entry)?)?)))?;
        self.acknowledged(&self.endpoint.post(&self.insert_url, "application/x-ndjson", &rows)?)?;
        if self.missing != missing {
            self.missing = missing;
            self.log_missing_columns();
        }
        Ok(0)
    }

    fn missing_columns(&self) -> usize {
        self.missing.as_ref().map_or(0, Vec::len)
    }
}

/// The columns that we fill and that an answer to `DESCRIBE` does not list. None for any other answer.
fn missing_columns(description: &Reply) -> Option<Vec<Column>> {
    let text = String::from_utf8_lossy(&description.body);
    let present: Vec<_> = text.lines().filter_map(|line| Some(line.split_once('\t')?.0)).collect();
    let lines = TABLE_SQL.lines().filter(|line| !line.contains("MATERIALIZED"));
    let columns = lines.filter_map(|line| line.strip_prefix("    ")?.trim_end_matches(',').split_once(' '));
    let missing = columns.filter(|(name, _)| !present.contains(name));
    present.contains(&"id").then(|| missing.map(|(name, data_type)| Column { name, data_type }).collect())
}

/// An error's text begins with "Code: 60." or, on old servers, "Code: 60,".
fn error_code(reply: &Reply) -> Option<u32> {
    String::from_utf8_lossy(&reply.body).split_once("Code: ")?.1.split(['.', ',']).next()?.parse().ok()
}

fn row(entry: &Entry) -> Result<Vec<u8>> {
    let mut fields = serde_json::to_value(&entry.record)?;
    // Old servers have no type for an object, so its column holds the JSON as text.
    fields["tags"] = fields["tags"].to_string().into();
    let mut row = serde_json::to_vec(&fields)?;
    // Old servers take a decimal only as a bare number, which serde_json would round to a float.
    if let Some(cost) = entry.cost {
        row.pop();
        write!(row, r#","cost":{cost}}}"#)?;
    }
    row.push(b'\n');
    Ok(row)
}
