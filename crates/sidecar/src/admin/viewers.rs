//! Reads `[[viewers]]`: tokens that each show one tenant.

use serde_json::{Value, json};
use toktally_ledger::SettingsEntry;
use toktally_ledger::query::UNAUTHORIZED;

use super::token::Token;

#[derive(Clone, Debug, Default)]
pub(crate) struct Viewers(Vec<(Token, String)>);

impl Viewers {
    /// Reads the value of the key `viewers`, and the files that it names. An error names the key, and never a token.
    pub(crate) fn read(value: Option<&Value>, admin_token: Option<&Token>) -> Result<Self, String> {
        let mut viewers = Self::default();
        for entry in SettingsEntry::all("viewers", value, &["token", "token_file", "tenant"])? {
            let (key, token) = match (entry.read("token", token)?, entry.read("token_file", token_file)?) {
                (Some(token), None) => ("token", token),
                (None, Some(token)) => ("token_file", token),
                _ => return Err(entry.error("token", "give either `token` or `token_file`")),
            };
            if admin_token == Some(&token) || viewers.tenant_of(&token).is_some() {
                return Err(
                    entry.error(key, "this is also the admin token, or an earlier viewer's; each needs its own")
                );
            }
            viewers.0.push((token, entry.require("tenant", tenant)?));
        }
        Ok(viewers)
    }

    /// The JSON Schema of that value.
    pub(crate) fn schema() -> Value {
        let text = |meaning: &str| json!({"description": meaning, "type": "string"});
        json!({"description": "Tokens that each show one tenant on the dashboard and the API.", "type": "array", "items": {
            "type": "object",
            "additionalProperties": false,
            "required": ["tenant"],
            "properties": {
                "token": text("A long random secret."),
                "token_file": text("A file that holds the token."),
                "tenant": text("The tenant, as records name it."),
            },
        }})
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn tenant_of(&self, given: &Token) -> Option<&str> {
        self.0.iter().find(|(token, _)| token == given).map(|(_, tenant)| tenant.as_str())
    }
}

fn token(value: &Value) -> Result<Token, String> {
    Ok(value.as_str().ok_or("expected text in quotes")?.parse()?)
}

fn token_file(value: &Value) -> Result<Token, String> {
    // The path is not shown, in case the token itself was written in its place.
    let bytes = std::fs::read(value.as_str().ok_or("expected a file's path")?);
    Ok(encoding_rs::UTF_8.decode(&bytes.map_err(|error| format!("cannot read the file: {error}"))?).0.parse()?)
}

fn tenant(value: &Value) -> Result<String, String> {
    match value.as_str().map(str::trim) {
        Some(UNAUTHORIZED) => {
            Err(format!("{UNAUTHORIZED} holds requests that claim any tenant, so no viewer may see it"))
        }
        Some(name) if !name.is_empty() => Ok(name.to_owned()),
        _ => Err(format!("expected one tenant's name in quotes, found {value}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_viewer_is_an_error_that_names_its_key_and_shows_no_token() {
        for (viewer, key) in [
            (json!({"tenant": "a"}), "token"),
            (json!({"token": " ", "tenant": "a"}), "token"),
            (json!({"token": "s3cret", "tenant": "b"}), "token"),
            (json!({"token": "s3cret-admin", "tenant": "b"}), "token"),
            (json!({"token_file": "s3cret-2", "tenant": "b"}), "token_file"),
            (json!({"token": "s3cret-2"}), "tenant"),
            (json!({"token": "s3cret-2", "tenant": ["a", "b"]}), "tenant"),
            (json!({"token": "s3cret-2", "tenant": "(unauthorized)"}), "tenant"),
            (json!({"token": "s3cret-2", "tenants": "a"}), "tenants"),
        ] {
            let viewers = json!([{"Token": "s3cret", "TENANT": "a"}, viewer]);
            let error = Viewers::read(Some(&viewers), "s3cret-admin".parse().ok().as_ref()).unwrap_err();
            assert!(error.starts_with(&format!("viewers[1].{key}: ")) && !error.contains("s3cret"), "{error}");
        }
    }
}
