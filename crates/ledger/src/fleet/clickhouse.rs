//! ClickHouse's HTTP interface, with rows as JSONEachRow.

use std::io::Write;

use anyhow::{Context, Result};
use ureq::http::{HeaderMap, HeaderValue};

use super::endpoint::{Endpoint, Gzipped, Reply};
use super::settings::ClickHouseSettings;
use super::shipper::Sink;
use super::values::DEFAULT_TABLE;
use crate::Entry;

const TABLE_SQL: &str = include_str!("../../../../deploy/clickhouse/table.sql");
/// How new and old versions spell the error UNKNOWN_TABLE.
const UNKNOWN_TABLE: [&str; 2] = ["Code: 60.", "Code: 60,"];

pub(super) struct ClickHouse {
    endpoint: Endpoint,
    url: String,
    insert_url: String,
    create_table: Option<String>,
}

impl ClickHouse {
    pub(super) fn new(settings: &ClickHouseSettings) -> Self {
        let table = &settings.table.0;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", &format!("INSERT INTO {table} FORMAT JSONEachRow"))
            // A later version's records have more fields than a table made today.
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
            create_table: settings.create_table.then(|| TABLE_SQL.replace(DEFAULT_TABLE, table)),
        }
    }

    fn acknowledged(&self, reply: &Reply) -> Result<()> {
        // An error can follow a 200 that has already left, and a server that is not ClickHouse has something to say.
        if reply.status == 200 && reply.body.is_empty() { Ok(()) } else { Err(self.endpoint.refusal(reply)) }
    }
}

impl Sink for ClickHouse {
    const NAME: &'static str = ClickHouseSettings::SINK;
    /// ClickHouse prefers few and large inserts, but a batch is in the sidecar's memory: this is about 2 MiB.
    const MAX_BATCH: usize = 4000;

    fn send(&self, entries: &[Entry]) -> Result<u64> {
        let rows = Gzipped::new(|body| entries.iter().try_for_each(|entry| Ok(body.write_all(&row(entry)?)?)))?;
        let insert = || self.endpoint.post(&self.insert_url, "application/x-ndjson", &rows);
        let mut reply = insert()?;
        if let Some(create_table) = &self.create_table
            && UNKNOWN_TABLE.iter().any(|code| String::from_utf8_lossy(&reply.body).contains(code))
        {
            let created = self.endpoint.post(&self.url, "text/plain", &Gzipped::of(create_table.as_bytes())?)?;
            self.acknowledged(&created).context("the table is missing, and cannot be created")?;
            reply = insert()?;
        }
        self.acknowledged(&reply).map(|()| 0)
    }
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
