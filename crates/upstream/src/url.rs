//! The engine's address, as people write it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use http::Uri;

/// What a URL that was copied from a client or a curl command ends in.
const ENDINGS: [&str; 4] = ["/v1", "/v1/chat/completions", "/v1/completions", "/v1/models"];

/// Where the engine is. The scheme, a trailing slash and a final `/v1` are all optional.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamUrl {
    pub(crate) tls: bool,
    /// Without the brackets of an IPv6 address.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The `Host` header.
    pub(crate) authority: String,
    /// Empty, or begins with a slash and does not end with one.
    pub(crate) base_path: String,
    had_v1: bool,
}

impl UpstreamUrl {
    /// Whether it was written with a `/v1`, which has been left out.
    pub fn had_v1(&self) -> bool {
        self.had_v1
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the engine is served under a path, as in `http://gateway/llm`.
    pub fn has_base_path(&self) -> bool {
        !self.base_path.is_empty()
    }

    /// The path that a client would use for `location`, if that URL points into the engine.
    pub fn relative<'a>(&self, location: &'a str) -> Option<&'a str> {
        let on_host = ["http://", "https://"]
            .iter()
            .find_map(|scheme| location.strip_prefix(scheme)?.strip_prefix(self.authority.as_str()))
            .unwrap_or(location);
        on_host.strip_prefix(self.base_path.as_str()).filter(|path| path.starts_with('/') && !path.starts_with("//"))
    }

    /// Whether this leads to a listener on `address`, as far as that shows without looking up a name.
    pub fn leads_to(&self, address: SocketAddr) -> bool {
        let is_localhost = self.host.eq_ignore_ascii_case("localhost");
        let host = match self.host.parse::<IpAddr>() {
            Ok(ip) if !ip.is_unspecified() => ip,
            Err(_) if !is_localhost => return false,
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let takes_loopback = address.ip().is_unspecified() && (address.is_ipv6() || host.is_ipv4());
        self.port == address.port() && (host == address.ip() || (host.is_loopback() && takes_loopback))
    }
}

impl FromStr for UpstreamUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected an http or https URL such as http://127.0.0.1:8000, with no query";
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            _ => return Err(EXPECTED),
        };
        let uri: Uri = format!("http://{rest}").parse().map_err(|_| EXPECTED)?;
        let (Some(authority), Some(host)) = (uri.authority(), uri.host()) else { return Err(EXPECTED) };
        if authority.as_str().contains('@') {
            return Err("expected a URL with no user or password; the engine's key goes in a header");
        }
        if host.is_empty() || host.bytes().all(|byte| byte.is_ascii_digit()) || rest.contains(['?', '#']) {
            return Err(EXPECTED);
        }
        let port = match authority.port_u16() {
            Some(port) if port > 0 => port,
            None if authority.as_str() == host => [80, 443][usize::from(tls)],
            _ => return Err("expected a port from 1 to 65535"),
        };
        let path = uri.path().trim_end_matches('/');
        let ending = ENDINGS.into_iter().find(|ending| path.to_ascii_lowercase().ends_with(ending));
        let base_path = path[..path.len() - ending.map_or(0, str::len)].trim_end_matches('/');
        Ok(Self {
            tls,
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            authority: authority.as_str().to_owned(),
            base_path: base_path.to_owned(),
            had_v1: ending.is_some(),
        })
    }
}

/// The URL to which a route's path, such as `/v1/models`, is appended.
impl fmt::Display for UpstreamUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}{}", if self.tls { "https" } else { "http" }, self.authority, self.base_path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> UpstreamUrl {
        text.parse().unwrap()
    }

    #[test]
    fn scheme_slash_and_v1_are_optional() {
        for text in ["gpu:8000", "http://gpu:8000/", " HTTP://gpu:8000/v1", "gpu:8000/v1/", "gpu:8000/V1"] {
            assert_eq!(url(text).to_string(), "http://gpu:8000", "{text}");
        }
        assert_eq!(url("https://gpu/llm/v1/").to_string(), "https://gpu/llm");
        assert_eq!(url("gpu/apiv1").to_string(), "http://gpu/apiv1");
    }

    #[test]
    fn a_route_that_was_copied_with_the_url_is_left_out() {
        assert_eq!(url("gpu:8000/v1/chat/completions").to_string(), "http://gpu:8000");
        assert_eq!(url("gpu/llm/v1/models/").to_string(), "http://gpu/llm");
        assert_eq!(url("gpu/v1/models/qwen").to_string(), "http://gpu/v1/models/qwen");
    }

    #[test]
    fn a_url_leads_to_a_listener_only_on_its_own_address() {
        for (text, listener, expected) in [
            ("LocalHost:80", "127.0.0.1:80", true),
            ("0.0.0.0", "127.0.0.1:80", true),
            ("127.0.0.2", "0.0.0.0:80", true),
            ("[::1]", "[::]:80", true),
            ("192.0.2.1", "192.0.2.1:80", true),
            ("localhost:81", "127.0.0.1:80", false),
            ("localhost", "192.0.2.1:80", false),
            ("127.0.0.2", "127.0.0.1:80", false),
            ("[::1]", "0.0.0.0:80", false),
            ("192.0.2.1", "0.0.0.0:80", false),
            ("gpu", "0.0.0.0:80", false),
        ] {
            assert_eq!(url(text).leads_to(listener.parse().unwrap()), expected, "{text} {listener}");
        }
    }

    #[test]
    fn the_port_follows_the_scheme() {
        assert_eq!((url("gpu").port, url("https://gpu").port), (80, 443));
        assert_eq!((url("[::1]:81").host.as_str(), url("[::1]:81").port), ("::1", 81));
    }

    #[test]
    fn what_is_not_an_engine_address_is_refused() {
        for text in ["", "8000", ":8000", "ftp://gpu", "gpu:0", "gpu:99999", "gpu:x", "a:b@gpu", "gpu/?a", "a b"] {
            assert!(text.parse::<UpstreamUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_locations_inside_the_engine_become_relative() {
        let engine = url("gpu:80/llm");
        assert_eq!(engine.relative("http://gpu:80/llm/v1/models"), Some("/v1/models"));
        assert_eq!(engine.relative("/llm/docs"), Some("/docs"));
        for other in ["http://gpu:8000/llm/a", "http://gpu:80/llmx", "https://login/llm/a", "http://gpu:80/llm//a"] {
            assert_eq!(engine.relative(other), None, "{other}");
        }
    }
}
