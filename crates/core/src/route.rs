//! Which requests are metered.

use crate::dialect::{self, Dialect};

/// The dialect of a request, or `None` if it is not metered.
///
/// The path is read as the engine reads it: without its query, and with percent-escapes undone.
pub(crate) fn find(method: &str, path_and_query: &str, prefixes: &[String]) -> Option<&'static Dialect> {
    if method != "POST" {
        return None;
    }
    let path = path_and_query.split(['?', '#']).next()?;
    let path = percent_encoding::percent_decode_str(path).decode_utf8().ok()?;
    // The engine's routes are regular expressions, whose `$` also matches before a last line feed.
    let path = path.strip_suffix('\n').unwrap_or(&path);
    let at = |path: &str| dialect::all().find(|dialect| dialect.paths.contains(&path));
    at(path).or_else(|| prefixes.iter().find_map(|prefix| at(path.strip_prefix(prefix)?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Api;

    #[test]
    fn paths_are_read_as_the_engine_reads_them() {
        let api = |path| find("POST", path, &["/llm".to_owned()]).map(|dialect| dialect.api);
        for path in [
            "/v1/chat/completions?a=/b",
            "/v1%2Fchat/%63ompletions",
            "/llm/v1/chat/completions",
            "/v1/chat/completions%0A",
        ] {
            assert_eq!(api(path), Some(Api::Chat), "{path}");
        }
        for path in ["/v1/chat/completions/render", "/other/v1/completions", "/v1/responses/resp_1/cancel", "/tokenize"]
        {
            assert_eq!(api(path), None, "{path}");
        }
        assert!(find("GET", "/v1/responses", &[]).is_none());
    }
}
