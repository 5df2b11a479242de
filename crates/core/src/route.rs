//! Which requests are metered.

use std::borrow::Cow;

use crate::Settings;
use crate::dialect::{self, Dialect};

/// The last segments of routes on which no model runs. Some of them echo a usage that has already been recorded.
const WITHOUT_WORK: [&str; 9] = [
    "tokenize",
    "detokenize",
    "count_tokens",
    "input_tokens",
    "apply-template",
    "render",
    "derender",
    "cancel",
    "show",
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Route {
    Metered(&'static Dialect),
    /// A POST that may do work. `is_refused` is the verdict of the setting `unknown_routes`.
    Unknown {
        is_refused: bool,
    },
    Unmetered,
}

impl Route {
    /// A request is metered if any hop behind us could take its path for a metered one.
    pub(crate) fn of(method: &str, path_and_query: &str, settings: &Settings) -> Self {
        if !matches!(method, "POST" | "PUT") {
            return Self::Unmetered;
        }
        let path = path_and_query.split(['?', '#']).next().unwrap_or_default();
        let at = |path: &str| {
            dialect::all().find(|dialect| dialect.paths.contains(&path) && (method == "POST" || dialect.takes_put))
        };
        let prefixes = &settings.path_prefixes;
        let find = |path: &str| at(path).or_else(|| prefixes.iter().find_map(|prefix| at(path.strip_prefix(prefix)?)));
        if let Some(dialect) = find(path) {
            return Self::Metered(dialect);
        }
        let readings = readings(path);
        // Only what holds however the path is read can exempt it.
        let has_no_work = |path: &String| path.rsplit('/').next().is_some_and(|last| WITHOUT_WORK.contains(&last));
        let is_allowed = |path: &String| settings.allowed_routes.iter().any(|pattern| matches(pattern, path));
        match readings.iter().find_map(|path| find(path)) {
            Some(dialect) => Self::Metered(dialect),
            None if method != "POST" || readings.iter().all(has_no_work) => Self::Unmetered,
            None => Self::Unknown { is_refused: settings.refuses_unknown_routes && !readings.iter().all(is_allowed) },
        }
    }
}

/// A pattern is a path, or the start of one before a `*`.
fn matches(pattern: &str, path: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == path, |start| path.starts_with(start))
}

/// The paths that gateways and engines make of one. Hops differ in whether they undo escapes and merge slashes before
/// or after they resolve dot segments, and each hop may undo escapes once more.
fn readings(path: &str) -> Vec<String> {
    let mut readings = Vec::new();
    for merges_first in [true, false] {
        let only_dots_decoded = path.replace("%2e", ".").replace("%2E", ".");
        for start in [decode(path).into_owned(), only_dots_decoded, path.to_owned()] {
            let once = resolve(&start, merges_first);
            let twice = resolve(&decode(&once), true);
            // The engine's routes are regular expressions, whose `$` also matches before a last line feed.
            readings.extend([resolve(&once, true), twice].map(|path| path.trim_end_matches('\n').to_owned()));
        }
    }
    readings
}

fn decode(path: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(path).decode_utf8_lossy()
}

/// Resolves `.` and `..`, and takes a backslash for a slash, as Envoy does.
fn resolve(path: &str, merges_slashes: bool) -> String {
    let mut segments = vec![""];
    for segment in path.strip_prefix('/').unwrap_or(path).split(['/', '\\']) {
        match segment {
            "." => {}
            "" if merges_slashes => {}
            ".." => segments.truncate((segments.len() - 1).max(1)),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Api;

    fn route(method: &str, path: &str) -> Route {
        let json = r#"{"path_prefixes":["/llm"],"unknown_routes":{"refuse":true,"allow":["/sleep","/admin/*"]}}"#;
        Route::of(method, path, &Settings::from_json(json).unwrap())
    }

    #[test]
    fn every_spelling_that_a_hop_could_resolve_to_chat_is_chat() {
        for path in [
            "/v1/chat/completions?a=/b",
            "/v1%2Fchat/%63ompletions",
            "/llm/v1/chat/completions",
            "/v1/chat/completions%0A",
            "//v1//chat/./completions/",
            "/../x/%2e%2E/v1/chat/completions",
            "/x/%252e%252e/v1/chat/completions",
            "/v1/chat/a%2Fb/../completions",
            "/v1/chat/completions/x//../..",
            "/v1\\chat\\completions",
            "/x/%FF/../../llm//v1/chat/completions",
        ] {
            assert!(matches!(route("POST", path), Route::Metered(dialect) if dialect.api == Api::Chat), "{path}");
        }
    }

    #[test]
    fn routes_without_work_and_other_methods_are_not_metered() {
        for path in ["/v1/chat/completions/derender", "/v1/responses/resp_1/cancel", "/llm/tokenize", "/api/show"] {
            assert!(matches!(route("POST", path), Route::Unmetered), "{path}");
        }
        assert!(matches!(route("GET", "/v1/responses"), Route::Unmetered));
        assert!(matches!(route("PUT", "/v1/responses"), Route::Unmetered));
        assert!(matches!(route("PUT", "/generate"), Route::Metered(_)));
    }

    #[test]
    fn an_exception_covers_no_path_that_leads_out_of_it() {
        for (path, is_due) in [("/sleep", false), ("/admin/a/b", false), ("/new", true), ("/admin/../new", true)] {
            assert!(matches!(route("POST", path), Route::Unknown { is_refused } if is_refused == is_due), "{path}");
        }
    }
}
