//! The kinds of value that settings have. Each reads the same from a flag, a variable and the file.

use std::borrow::Cow;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;
use toktally_upstream::UpstreamUrl;

/// Declares kinds of value, each with its JSON Schema and its parser. The file's values go through that parser too.
macro_rules! values {
    ($($(#[$doc:meta])* $name:ident($inner:ty) as $schema:tt = |$text:ident| $parse:expr;)+) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub(crate) struct $name(pub(crate) $inner);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str($text: &str) -> Result<Self, Self::Err> {
                $parse.map(Self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                match Value::deserialize(from)? {
                    Value::String(text) => text.parse().map_err(D::Error::custom),
                    other @ (Value::Number(_) | Value::Bool(_)) => other.to_string().parse().map_err(D::Error::custom),
                    _ => Err(D::Error::custom("expected a single value, not a list or a table")),
                }
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

values! {
    Url(UpstreamUrl) as {"type": "string"} = |text| text.parse();

    /// Where to listen. A port alone is on loopback.
    Address(SocketAddr) as {"type": ["string", "integer"]} = |text| {
        address(text).ok_or("expected an address and a port, such as 127.0.0.1:8080 or 0.0.0.0:8080")
    };

    AdminAddress(Option<SocketAddr>) as {"type": ["string", "integer"]} = |text| match word(text).as_str() {
        "none" => Ok(None),
        _ => address(text).map(Some).ok_or("expected an address and a port, such as 127.0.0.1:9464, or none"),
    };

    Switch(bool) as {"type": "boolean"} = |text| match word(text).as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false"),
    };

    Count(usize) as {"type": "integer", "minimum": 1} = |text| {
        text.trim().parse().ok().filter(|&count| count > 0).ok_or("expected a whole number, 1 or more")
    };

    HeaderBytes(usize) as {"type": ["integer", "string"]} = |text| {
        // hyper cannot work with a buffer under 8 KiB.
        let size = bytes(&word(text)).filter(|bytes| (8 << 10..=1 << 30).contains(bytes));
        size.ok_or("expected a size from 8KiB to 1024MiB, in bytes or with one of those units")
    };

    /// A length of time, which may be zero.
    Span(Duration) as {"type": ["string", "number"]} = |text| {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let span = match text.trim().parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(&word(text)).ok(),
        };
        span.filter(|&span| span <= YEAR).ok_or("expected a time of up to a year, such as 500ms, 30s or 5m")
    };

    Timeout(Duration) as {"type": ["string", "number"]} = |text| match text.parse()? {
        Span(Duration::ZERO) => Err("expected a time above zero, such as 500ms, 30s or 5m"),
        Span(span) => Ok(span),
    };

    /// Any text, so that no parser's error ever repeats it.
    Secret(String) as {"type": "string"} = |text| Ok(text.trim().to_owned());

    RecordsOption(RecordsTarget) as {"type": "string"} = |text| match text {
        "" => Err("expected a file's path, or - for standard output"),
        "-" => Ok(RecordsTarget::Stdout),
        path => Ok(RecordsTarget::File(path.into())),
    };

    LogLevel(tracing::Level) as {"enum": ["error", "warn", "info", "debug"]} = |text| match word(text).as_str() {
        "error" => Ok(tracing::Level::ERROR),
        "warn" | "warning" => Ok(tracing::Level::WARN),
        "info" => Ok(tracing::Level::INFO),
        "debug" => Ok(tracing::Level::DEBUG),
        _ => Err("expected error, warn, info or debug"),
    };

    LogFormatOption(LogFormat) as {"enum": ["auto", "text", "json"]} = |text| match word(text).as_str() {
        "auto" => Ok(LogFormat::Auto),
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err("expected auto, text or json"),
    };
}

#[derive(Clone)]
pub(crate) enum RecordsTarget {
    Stdout,
    File(PathBuf),
}

#[derive(Clone, Copy)]
pub(crate) enum LogFormat {
    Auto,
    Text,
    Json,
}

fn word(text: &str) -> String {
    text.trim().to_ascii_lowercase()
}

fn address(text: &str) -> Option<SocketAddr> {
    match text.trim().parse::<u16>() {
        Ok(port) => Some(SocketAddr::from(([127, 0, 0, 1], port))),
        Err(_) => text.trim().to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6),
    }
}

fn bytes(text: &str) -> Option<usize> {
    let mut units = [("kib", 1 << 10), ("mib", 1 << 20), ("", 1)].into_iter();
    let (digits, unit) = units.find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    digits.trim().parse::<usize>().ok()?.checked_mul(unit)
}
