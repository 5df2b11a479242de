//! Reading an engine's metrics in Prometheus's text format.

/// A sample's name, labels and value.
pub fn sample(line: &str) -> Option<(&str, &str, f64)> {
    let (name, rest) = line.split_at(line.find(['{', ' '])?);
    let (labels, rest) = rest.rsplit_once('}').unwrap_or(("", rest));
    Some((name, labels, rest.split_whitespace().next()?.parse().ok()?))
}

/// One label's value.
pub fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    ['{', ','].into_iter().find_map(|before| labels.split_once(&format!("{before}{name}=\"")))?.1.split('"').next()
}
