//! Why accounting steps aside.

/// The reasons that a record's `skipped` can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    UnreadableRequest,
    EncodedRequest,
    UnreadableResponse,
    EncodedResponse,
    TooLarge,
    MemoryFull,
    TooManyChoices,
    NoUsage,
    /// The engine goes on after the client has left, where we cannot follow.
    OutlivesClient,
    UnknownRoute,
}

impl Skip {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::UnreadableRequest => "unreadable_request",
            Self::EncodedRequest => "encoded_request",
            Self::UnreadableResponse => "unreadable_response",
            Self::EncodedResponse => "encoded_response",
            Self::TooLarge => "too_large",
            Self::MemoryFull => "memory_full",
            Self::TooManyChoices => "too_many_choices",
            Self::NoUsage => "no_usage",
            Self::OutlivesClient => "outlives_client",
            Self::UnknownRoute => "unknown_route",
        }
    }

    /// The answer to a request that `strict` or `unknown_routes.refuse` does not let through.
    pub(crate) fn refusal(self) -> Refusal {
        let (status, cause) = match self {
            Self::EncodedRequest | Self::EncodedResponse => {
                (415, "its body is compressed; send it without a content-encoding")
            }
            Self::TooLarge | Self::MemoryFull => {
                (413, "too much of its body follows stream_options; put that member last")
            }
            Self::OutlivesClient => (400, "its stream would go on without it; leave the header x-conversation-id out"),
            Self::UnknownRoute => {
                (403, "its route is not known to be counted; the setting unknown_routes.allow lists exceptions")
            }
            Self::TooManyChoices => (400, "it asks for more choices than are counted; lower n"),
            Self::NoUsage => (
                400,
                "the engine reports no usage for background responses, bytes_only embeddings, older embedding routes, or translations that are neither streamed nor verbose_json",
            ),
            Self::UnreadableRequest | Self::UnreadableResponse => (
                400,
                "its body is not a complete JSON object or multipart form, or has a stream option that is not a boolean",
            ),
        };
        let message =
            format!("This server only takes requests whose tokens it can count. This one is refused because {cause}.");
        let code = self.word();
        let body = format!(
            r#"{{"error":{{"message":"{message}","type":"invalid_request_error","param":null,"code":"{code}"}}}}"#
        );
        Refusal { status, body }
    }
}

/// What to answer in place of forwarding a request that cannot be counted, under the setting `strict` or
/// `unknown_routes.refuse`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// A 4xx status.
    pub status: u16,
    /// An OpenAI-style error, as JSON.
    pub body: String,
}
