//! The requests that we answer ourselves, because the engine did not or must not.

use std::io;

use http::StatusCode;
use serde_json::json;
use toktally_core::{Api, Refusal};

use crate::engine_client::is_out_of_descriptors;

pub(crate) enum Failure {
    /// The request cannot have reached the engine.
    Unreachable(io::Error),
    /// The request may have reached the engine.
    Broken(io::Error),
    TooManyConnections,
    OutOfDescriptors,
    RequestTimeout,
    /// The client left, or broke HTTP, within the body.
    IncompleteRequest,
    NotAPath,
    LeavesBasePath,
    /// The core refuses it, under `strict` or `unknown_routes.refuse`.
    Refused(Refusal),
    /// A budget refuses it, with this message.
    OverBudget(Api, String),
}

impl Failure {
    /// The status, and a body in the shape of OpenAI's errors. Neither names the engine's address.
    pub(crate) fn into_answer(self) -> (StatusCode, String) {
        let status = |code| StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_REQUEST);
        let (code, message) = match self {
            Self::Refused(refusal) => return (status(refusal.status), refusal.body),
            Self::OverBudget(api, message) => return (StatusCode::TOO_MANY_REQUESTS, over_budget(api, &message)),
            Self::Unreachable(error) if is_out_of_descriptors(&error) => return Self::OutOfDescriptors.into_answer(),
            Self::Unreachable(error) => (502, format!("cannot reach the engine: {}", cause(&error))),
            Self::Broken(error) => (502, format!("got no usable response from the engine: {error}")),
            Self::TooManyConnections => (503, "has reached max_connections; try again shortly".into()),
            Self::OutOfDescriptors => (503, "has run out of file descriptors; try again shortly".into()),
            Self::RequestTimeout => (408, "did not get the whole request within request_timeout".into()),
            Self::IncompleteRequest => (400, "could not read the request's body to its end".into()),
            Self::LeavesBasePath => (400, "forwards no path with a `..` segment".into()),
            Self::NotAPath => (400, "forwards only requests whose target is a path".into()),
        };
        let kind = if code < 500 { "invalid_request_error" } else { "server_error" };
        let error = json!({"message": format!("toktally {message}"), "type": kind, "param": null, "code": code});
        (status(code), json!({ "error": error }).to_string())
    }
}

/// The error body, with the `type` by which that API's clients tell a spent budget from a rate limit.
fn over_budget(api: Api, message: &str) -> String {
    let kind = "insufficient_quota";
    match api {
        Api::Messages => json!({"type": "error", "error": {"type": "billing_error", "message": message}}),
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": kind}}),
    }
    .to_string()
}

/// The system's errors name no address, but those of TLS and of the resolver may.
fn cause(error: &io::Error) -> String {
    if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::TimedOut {
        return error.to_string();
    }
    "its name does not resolve, or TLS failed; toktally's log says which".into()
}
