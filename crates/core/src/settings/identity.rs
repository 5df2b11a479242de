//! Turns the settings `tenant`, `user`, `session` and `tags` into an [`Attribution`], with the defaults.

use super::shape::{Shape, Texts};
use crate::SettingsError;
use crate::identity::{Attribution, BodyPaths, Pseudonyms, Source};

const TENANT: &[&str] = &["header:authorization", "header:x-api-key", "header:api-key"];

/// What a hop in front of us has checked comes before what the client says of itself.
const USER: &[&str] = &[
    "header:x-openwebui-user-email",
    "header:x-openwebui-user-id",
    "header:x-litellm-user_api_key_user_email",
    "header:x-litellm-user_api_key_user_id",
    "header:x-litellm-user_api_key_end_user_id",
    "header:x-litellm-end-user-id",
    // oauth2-proxy
    "header:x-forwarded-email",
    "header:x-auth-request-email",
    "header:x-forwarded-user",
    "header:x-auth-request-user",
    "body:user",
    // Open WebUI sends its pipelines an object.
    "body:user.email",
    "body:user.id",
    "body:safety_identifier",
    "body:metadata.user_id",
];

const SESSION: &[&str] = &[
    "header:x-claude-code-session-id",
    "body:metadata.user_id.session_id",
    // Codex
    "header:session-id",
    "header:session_id",
    // OpenCode
    "header:x-session-affinity",
    "header:x-openwebui-chat-id",
    "header:x-session-id",
    "header:x-litellm-session-id",
    "body:prompt_cache_key",
    "body:session_id",
];

pub(super) fn attribution(shape: &Shape) -> Result<Attribution, SettingsError> {
    let mut paths = BodyPaths::default();
    let mut tenant = Vec::new();
    if let Some(header) = &shape.tenant.header {
        let problem = format!("`{header}` is not a header name; use letters, digits and hyphens, as in x-tenant");
        let source = paths.source(&["header:", header].concat());
        tenant.push(source.map_err(|_| SettingsError::new("tenant.header", problem))?);
    }
    let mut read = |key: &str, given: Option<&Texts>, defaults: &[&str]| -> Result<Vec<Source>, SettingsError> {
        let texts: Vec<&str> = given.map_or(defaults.to_vec(), |texts| texts.0.iter().map(String::as_str).collect());
        texts.into_iter().map(|text| paths.source(text).map_err(|problem| SettingsError::new(key, problem))).collect()
    };
    tenant.extend(read("tenant.from", shape.tenant.from.as_ref(), TENANT)?);
    let user = read("user.from", shape.user.from.as_ref(), USER)?;
    let session = read("session.from", shape.session.from.as_ref(), SESSION)?;
    let mut tags = Vec::new();
    for (key, sources) in &shape.tags.0 {
        tags.push((key.clone(), read(&["tags.", key].concat(), Some(sources), &[])?));
    }
    let pseudonyms = match &shape.user.hash_key {
        _ if !shape.user.hash => Pseudonyms::Off,
        Some(key) if key.is_empty() => return Err(SettingsError::new("user.hash_key", "is empty; give a secret text")),
        Some(key) => Pseudonyms::Keyed(key.clone().into_bytes()),
        None => Pseudonyms::AwaitingKey,
    };
    let tenant_names = shape.tenant.names.0.iter().cloned().collect();
    Ok(Attribution { tenant, user, session, tags, body_paths: paths, tenant_names, pseudonyms })
}
