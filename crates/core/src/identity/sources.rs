//! The places in a request that a name can come from.

use serde_json::Value;

/// One entry of a setting such as `user.from`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// In lower case.
    Header(String),
    Body(PathId),
}

/// A member of a request's body, as its place in [`BodyPaths`]. The body itself is 0.
pub(crate) type PathId = u16;

/// The members of a body that sources name, and the objects around them, each with its parent and its key.
#[derive(Clone, Debug, Default)]
pub(crate) struct BodyPaths(Vec<(PathId, String)>);

impl BodyPaths {
    pub(crate) const ROOT: PathId = 0;

    /// Reads `header:NAME` or `body:KEY.KEY`.
    pub(crate) fn source(&mut self, text: &str) -> Result<Source, String> {
        let in_header_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        let (kind, name) = text.split_once(':').map_or(("", ""), |(kind, name)| (kind.trim(), name.trim()));
        if kind.eq_ignore_ascii_case("header") && !name.is_empty() && name.bytes().all(in_header_name) {
            Ok(Source::Header(name.to_ascii_lowercase()))
        } else if kind.eq_ignore_ascii_case("body") && name.split('.').all(|key| !key.is_empty()) {
            Ok(Source::Body(name.split('.').fold(Self::ROOT, |parent, key| self.insert(parent, key))))
        } else {
            Err(format!("`{text}` is not a source; write one as in header:x-user or body:metadata.department"))
        }
    }

    pub(crate) fn child(&self, parent: PathId, key: &[u8]) -> Option<PathId> {
        let place = self.0.iter().position(|(known, name)| *known == parent && name.as_bytes() == key)?;
        PathId::try_from(place + 1).ok()
    }

    fn insert(&mut self, parent: PathId, key: &str) -> PathId {
        self.child(parent, key.as_bytes()).unwrap_or_else(|| {
            self.0.push((parent, key.to_owned()));
            self.0.len() as PathId
        })
    }
}

/// The texts that one request has at those paths.
#[derive(Debug, Default)]
pub(crate) struct BodyValues(Vec<(PathId, String)>);

impl BodyValues {
    /// Of a repeated key the last value counts, as it does for the engine.
    pub(crate) fn set(&mut self, paths: &BodyPaths, path: PathId, text: String) {
        let Some((user, session)) = claude_code_ids(&text) else { return self.replace(path, text) };
        self.replace(path, user);
        if let Some(path) = paths.child(path, b"session_id") {
            self.replace(path, session);
        }
    }

    pub(super) fn get(&self, path: PathId) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == path).map(|(_, text)| text.as_str())
    }

    fn replace(&mut self, path: PathId, text: String) {
        self.0.retain(|(known, _)| *known != path);
        self.0.push((path, text));
    }
}

/// The user and the session that Claude Code packs into one string. The user is its account, or else its device.
///
/// It writes them as JSON, and before version 2.1.78 as `user_DEVICE_account_ACCOUNT_session_SESSION`.
fn claude_code_ids(text: &str) -> Option<(String, String)> {
    let [device, account, session] = if text.starts_with('{') {
        let ids: Value = serde_json::from_slice(text.as_bytes()).ok()?;
        ["device_id", "account_uuid", "session_id"]
            .map(|key| ids.get(key).and_then(Value::as_str).unwrap_or("").to_owned())
    } else {
        let (device, rest) = text.strip_prefix("user_")?.split_once("_account_")?;
        let (account, session) = rest.split_once("_session_")?;
        [device, account, session].map(str::to_owned)
    };
    [account, device].into_iter().find(|id| !id.is_empty()).map(|user| (user, session))
}
