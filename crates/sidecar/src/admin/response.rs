//! The admin port's responses, and the headers that all of them carry.

use bytes::Bytes;
use http::StatusCode;
use http::header::{self, HeaderName, HeaderValue};
use http_body_util::Full;
use toktally_ledger::dashboard::CONTENT_SECURITY_POLICY;

pub(super) type Response = http::Response<Full<Bytes>>;

/// A request that cannot be answered. The API says so in JSON, and the other paths in plain text.
pub(super) struct Problem(pub(super) StatusCode, pub(super) String);

impl Problem {
    pub(super) fn new(status: StatusCode, message: &str) -> Self {
        Self(status, message.to_owned())
    }

    pub(super) fn into_response(self, as_json: bool) -> Response {
        let Self(status, message) = self;
        let response = match as_json {
            true => respond(status, "application/json", serde_json::json!({"error": {"message": message}}).to_string()),
            false => text(status, &message),
        };
        match status {
            StatusCode::METHOD_NOT_ALLOWED => with(response, header::ALLOW, "GET, HEAD"),
            StatusCode::UNAUTHORIZED => with(
                response,
                header::WWW_AUTHENTICATE,
                r#"Basic realm="toktally: the password is your token", charset="UTF-8""#,
            ),
            _ => response,
        }
    }
}

pub(super) fn text(status: StatusCode, line: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub(super) fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY.as_str()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    headers.into_iter().fold(response, |response, (name, value)| with(response, name, value))
}

fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
