//! What the sidecar decides from a request's path alone.

use percent_encoding::percent_decode;

/// Whether some server could read `path` as going up a level. Those behind us differ: some undo percent-escapes, two
/// in a row may each do so, some take a backslash for a slash, and some ignore what follows a semicolon.
pub(super) fn has_parent_segment(path: &str) -> bool {
    let once: Vec<u8> = percent_decode(path.as_bytes()).collect();
    let twice: Vec<u8> = percent_decode(&once).collect();
    twice.split(|byte| b"/\\;?#\0".contains(byte)).any(|segment| segment.trim_ascii() == b"..")
}

/// `path` with `*` for each segment that looks like an id, so that it can be a metric's label.
pub(super) fn without_ids(path: &str) -> String {
    let is_id = |segment: &str| segment.bytes().filter(u8::is_ascii_digit).count() > 2 || segment.len() > 32;
    path.split('/').map(|segment| if is_id(segment) { "*" } else { segment }).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_segment_is_found_however_it_is_spelt() {
        for path in ["/../a", "/a/..", "/%2e%2E/a", "/.%2e%2fa", "/%252e%252e/a", "/..\\a", "/a%5c..", "/..;x/a"] {
            assert!(has_parent_segment(path), "{path}");
        }
        for path in ["/", "/./a", "//a", "/a..b", "/.../a", "/v1/models/org%2Fname..v2"] {
            assert!(!has_parent_segment(path), "{path}");
        }
    }

    #[test]
    fn ids_are_left_out_of_a_label() {
        assert_eq!(without_ids("/v1/responses/resp_8547f6e74a/cancel"), "/v1/responses/*/cancel");
    }
}
