//! The secrets that open the admin port.

use std::str::FromStr;
use std::{fmt, str};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use subtle::ConstantTimeEq;

/// The admin token, or a viewer's.
#[derive(Clone)]
pub(crate) struct Token(String);

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A secret read from a file often ends in a newline, which no header could carry.
        match text.trim() {
            "" => Err("the token is empty; give a long random one"),
            token if token.contains(char::is_control) => Err("the token has a line break or a control character"),
            token => Ok(Self(token.to_owned())),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl Token {
    /// From an `Authorization` header: a bearer token, or the password of any user, which is how a browser can give it.
    pub(super) fn from_authorization(header: &[u8]) -> Option<Self> {
        let (scheme, credentials) = str::from_utf8(header).ok()?.split_once(' ')?;
        let given = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => credentials.trim().to_owned(),
            "basic" => {
                let pair = STANDARD.decode(credentials.trim()).ok()?;
                String::from_utf8(pair.splitn(2, |byte| *byte == b':').nth(1)?.to_vec()).ok()?
            }
            _ => return None,
        };
        Some(Self(given))
    }
}
