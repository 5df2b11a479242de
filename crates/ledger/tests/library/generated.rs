//! The files whose lists of fields are written from the record's declaration.
//!
//! A test fails when its file has drifted. With `UPDATE_GENERATED=1` it rewrites the file instead.

use toktally_core::Record;
use toktally_core::internal::fields::{FIELDS, Field, Kind};
use toktally_testkit::check_generated;

fn each_field(line: impl Fn(&Field<Record>) -> String, separator: &str) -> String {
    Vec::from_iter(FIELDS.iter().map(line)).join(separator)
}

fn clickhouse_type(field: &Field<Record>) -> String {
    let name = match field.kind {
        Kind::Flag => "UInt8".into(),
        Kind::Integer(bits) => format!("UInt{bits}"),
        Kind::Real => "Float64".into(),
        Kind::Text | Kind::Word(_) | Kind::Object => "String".into(),
    };
    if field.nullable { format!("Nullable({name})") } else { name }
}

#[test]
fn the_clickhouse_table_has_every_field() {
    let columns = each_field(|field| format!("    {} {},\n", field.name, clickhouse_type(field)), "");
    check_generated("deploy/clickhouse/table.sql", "(time, 'UTC'),\n", &columns, "    cost ");
}

#[test]
fn the_clickhouse_upgrade_adds_every_field_that_the_first_table_lacked() {
    let added = FIELDS.iter().skip_while(|field| field.name != "served_model");
    let clauses =
        Vec::from_iter(added.map(|field| format!("    ADD COLUMN {} {}", field.name, clickhouse_type(field))));
    check_generated("deploy/clickhouse/upgrade.sql", "ALTER TABLE toktally_usage\n", &clauses.join(",\n"), "\n");
}

#[test]
fn the_view_of_the_access_log_has_every_field() {
    let column = |field: &Field<Record>| {
        format!("    JSONExtract(record, '{0}', '{1}') AS {0}", field.name, clickhouse_type(field))
    };
    check_generated("deploy/clickhouse/access-log.sql", "SELECT\n", &each_field(column, ",\n"), "\nFROM ");
}

#[test]
fn the_typescript_type_has_every_field() {
    let member = |field: &Field<Record>| {
        let mut types = match field.kind {
            Kind::Flag => vec!["boolean".to_owned()],
            Kind::Integer(_) | Kind::Real => vec!["number".into()],
            Kind::Text => vec!["string".into()],
            Kind::Object => vec!["Record<string, string>".into()],
            Kind::Word(words) => words.iter().map(|word| format!("{word:?}")).collect(),
        };
        types.extend(field.nullable.then(|| "null".into()));
        let union = if types.len() > 8 {
            format!("\n    | {}", types.join("\n    | "))
        } else {
            format!(" {}", types.join(" | "))
        };
        format!("  /**{} */\n  {}:{union};\n", field.doc, field.name)
    };
    check_generated("crates/js/npm/src/record.ts", "export interface UsageRecord {\n", &each_field(member, ""), "}\n");
}
