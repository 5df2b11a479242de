//! Importing an export's CSV, as it was written and as spreadsheets save it again.

use serde_json::json;

use crate::scenario::{Folder, record};

fn source() -> Folder {
    let odd = json!({"model": "=1+1", "tenant": "Müller; \"Söhne\"\n-2", "user": "'@anna", "tags": {"team": "a,b;=c"}});
    let figures = json!({"prompt_tokens": 12_345, "ttft_ms": 123.456, "tpot_ms": 7.5, "cut_in_thought": false});
    Folder::with([record("a", odd), record("b", figures)])
}

/// The CSV with another separator, and each cell below the header changed.
fn saved(csv: &str, separator: u8, change: impl Fn(&str, &str) -> String) -> String {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let header = reader.headers().unwrap().clone();
    let mut writer =
        csv::WriterBuilder::new().delimiter(separator).terminator(csv::Terminator::CRLF).from_writer(vec![]);
    writer.write_record(&header).unwrap();
    for row in reader.records() {
        writer.write_record(header.iter().zip(&row.unwrap()).map(|(name, cell)| change(name, cell))).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

#[test]
fn every_way_of_saving_an_export_gives_the_same_records() {
    let source = source();
    let csv = source.ok("export --format csv");
    let (header, rows) = csv.split_once('\n').unwrap();
    let german = |name: &str, cell: &str| match cell {
        "true" => "WAHR".into(),
        "false" => "FALSCH".into(),
        "12345" => "12.345".into(),
        "1000" => "1.000".into(),
        _ if name.ends_with("_ms") => cell.replace('.', ","),
        _ => cell.into(),
    };
    let american = |name: &str, cell: &str| match name {
        "time" => cell.replace('T', " ").replace('Z', ""),
        "prompt_tokens" => format!("{},{}", &cell[..cell.len() - 3], &cell[cell.len() - 3..]),
        "stream" => cell.to_uppercase(),
        _ => cell.into(),
    };
    let wide = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [(&str, Vec<u8>); 6] = [
        ("as written", csv.clone().into()),
        ("German", format!("\u{feff}sep=;\r\n{}", saved(&csv, b';', german)).into()),
        ("American", saved(&csv, b',', american).into()),
        ("Unicode text", wide(saved(&csv, b'\t', german))),
        ("a title", format!("Usage, March\n,,\n{}\n,,,\n{rows}\n", header.to_uppercase().replace('_', " ")).into()),
        ("joined", csv.repeat(2).into()),
    ];
    for (form, bytes) in forms {
        let folder = Folder::new();
        folder.write("in", bytes);
        folder.ok("import in");
        assert_eq!(folder.export(""), source.export(""), "{form}");
    }
}

#[test]
fn a_cell_that_is_in_doubt_is_named_and_the_other_rows_go_in() {
    let csv = Folder::with([
        record("a", json!({})),
        record("b", json!({"time": "2026-03-02T00:00:00Z", "prompt_tokens": 77})),
    ]);
    let csv = csv.ok("export --format csv");
    for (cell, changed, cause) in [
        ("2026-03-02T00:00:00Z", "02/03/2026 00:00", "line 4: time: \"02/03/2026 00:00\" is in doubt"),
        (",77,", ",7.7E+11,", "line 4: prompt_tokens: 7.7E+11 may have lost digits"),
        (",77,", ",", "line 4: has "),
    ] {
        let folder = Folder::new();
        folder.write("in", format!("A title\n{}", csv.replace(cell, changed)));
        let ran = folder.run("import in");
        assert!(ran.code == 1 && ran.err.contains(cause) && folder.export("").len() == 1, "{}", ran.err);
    }
}

#[test]
fn the_required_columns_that_a_header_lacks_are_named() {
    let csv = source().ok("export --format csv");
    for (text, missing) in [
        (csv.replacen(",outcome,", ",result,", 1), "outcome"),
        (format!("A title\n{}", csv.replacen("v,id,", "version,key,", 1)), "v, id"),
        ("Time;Model;Prompt tokens\n2026-03-01 09:00;thinker;5\n".to_owned(), "v, id, api, outcome"),
    ] {
        let folder = Folder::new();
        folder.write("in", text);
        let ran = folder.run("import in");
        assert_eq!((ran.code, ran.err), (1, format!("in: the CSV header lacks required columns: {missing}\n")));
    }
}
