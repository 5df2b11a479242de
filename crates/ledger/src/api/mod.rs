//! The HTTP API: the commands' queries, with their options as parameters. The admin port carries the requests.

mod openapi;
mod routes;
#[cfg(test)]
mod tests;

pub use openapi::openapi;
pub(crate) use routes::LARGEST_PAGE;
pub use routes::{Api, ApiError, Reply, Route};
