//! Who may read usage data.

use std::net::IpAddr;

use http::StatusCode;
use http::header::{AUTHORIZATION, HOST};
use http::request::Parts;
use http::uri::Authority;

use super::response::Problem;
use super::token::Token;
use super::viewers::Viewers;

/// How the administrator is known.
pub(super) enum Access {
    Token(Token),
    /// Only this machine can connect, but any web page that it shows could point its own name here.
    Loopback,
    /// Other machines can connect, and there is no token to ask them for.
    Closed,
}

#[derive(Debug, PartialEq)]
pub(super) enum Caller {
    Admin,
    /// Of this tenant.
    Viewer(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Denial {
    WrongToken,
    OnlyViewers,
    ForeignHost,
    NoTokenSet,
}

impl Access {
    pub(super) fn new(token: Option<Token>, listening_on: Option<IpAddr>) -> Self {
        match token {
            Some(token) => Self::Token(token),
            None if listening_on.is_some_and(is_loopback) => Self::Loopback,
            None => Self::Closed,
        }
    }

    pub(super) fn check(&self, request: &Parts, viewers: &Viewers) -> Result<Caller, Denial> {
        let header = |name| request.headers.get(name).map(http::HeaderValue::as_bytes);
        let given = header(AUTHORIZATION).and_then(Token::from_authorization);
        if let Some(tenant) = given.as_ref().and_then(|token| viewers.tenant_of(token)) {
            return Ok(Caller::Viewer(tenant.to_owned()));
        }
        match self {
            Self::Token(token) if given.as_ref() == Some(token) => Ok(Caller::Admin),
            Self::Token(_) => Err(Denial::WrongToken),
            // With viewers, loopback alone proves nothing: a viewer could leave the token out and see every tenant.
            _ if !viewers.is_empty() => Err(Denial::OnlyViewers),
            Self::Loopback if header(HOST).is_some_and(names_loopback) => Ok(Caller::Admin),
            Self::Loopback => Err(Denial::ForeignHost),
            Self::Closed => Err(Denial::NoTokenSet),
        }
    }
}

impl Caller {
    /// The only tenant that the caller may see, if there is such a limit.
    pub(super) fn tenant(&self) -> Option<&str> {
        if let Self::Viewer(tenant) = self { Some(tenant) } else { None }
    }
}

impl From<Denial> for Problem {
    fn from(denial: Denial) -> Self {
        let (unauthorized, forbidden) = (StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN);
        let (status, message) = match denial {
            Denial::WrongToken => (unauthorized, "give your token as a bearer token, or as the password of any user"),
            Denial::OnlyViewers => {
                (unauthorized, "give a viewer's token; with [[viewers]], all else needs --admin-token")
            }
            Denial::ForeignHost => (
                forbidden,
                "the Host header must be localhost or a loopback address; for any other name, set --admin-token",
            ),
            Denial::NoTokenSet => (forbidden, "the admin port is not on loopback, so usage data needs --admin-token"),
        };
        Self::new(status, message)
    }
}

fn names_loopback(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
    })
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    fn check(access: &Access, name: &str, value: &str) -> Result<Caller, Denial> {
        access
            .check(&http::Request::builder().header(name, value).body(()).unwrap().into_parts().0, &Viewers::default())
    }

    #[test]
    fn loopback_answers_only_to_its_own_names() {
        let access = Access::new(None, "127.0.0.1".parse().ok());
        for host in ["localhost", "LOCALHOST:9464", "127.0.0.1:9464", "127.1.2.3", "[::1]:9464"] {
            assert_eq!(check(&access, "host", host), Ok(Caller::Admin), "{host}");
        }
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:9464", "localhost@example.com", ""]
        {
            assert_eq!(check(&access, "host", host), Err(Denial::ForeignHost), "{host}");
        }
        assert_eq!(check(&access, "accept", "*/*"), Err(Denial::ForeignHost));
    }

    #[test]
    fn a_wider_address_without_a_token_shows_nothing() {
        for address in ["0.0.0.0", "::", "192.0.2.1"] {
            let access = Access::new(None, address.parse().ok());
            assert_eq!(check(&access, "host", "localhost"), Err(Denial::NoTokenSet), "{address}");
        }
    }

    #[test]
    fn a_token_is_a_bearer_token_or_any_users_password() {
        let access = Access::new("se:cret\n".parse().ok(), "127.0.0.1".parse().ok());
        let basic = |pair: &str| format!("Basic {}", STANDARD.encode(pair));
        for right in ["Bearer se:cret".to_owned(), "bearer  se:cret".to_owned(), basic(":se:cret"), basic("me:se:cret")]
        {
            assert_eq!(check(&access, "authorization", &right), Ok(Caller::Admin), "{right}");
        }
        for wrong in ["Bearer se:cre", "Bearer se:crets", "Bearer ", "se:cret", "Basic !", &basic("se:cret")] {
            assert_eq!(check(&access, "authorization", wrong), Err(Denial::WrongToken), "{wrong}");
        }
        assert_eq!(check(&access, "host", "localhost"), Err(Denial::WrongToken));
        assert!(" ".parse::<Token>().is_err());
    }
}
