//! Reading a request as it passes, and adding to it what the accounting needs.

mod encoding;
mod json;
mod multipart;
mod pieces;

use std::borrow::Cow;
use std::sync::Arc;

use self::encoding::Transcoder;
use self::json::JsonBody;
use self::multipart::FormBody;
use crate::Settings;
use crate::dialect::{Decide, Dialect, RequestFormat};
use crate::prefix::PromptListener;
use crate::skip::Skip;

/// Whether a request's `content-encoding` names a compression. vLLM ignores the header, and some clients put a
/// character set in it.
fn is_compressed(content_encoding: &str) -> bool {
    const COMPRESSIONS: [&str; 6] = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress"];
    content_encoding.split(',').any(|name| COMPRESSIONS.iter().any(|known| known.eq_ignore_ascii_case(name.trim())))
}

/// A request's body. The exchange calls [`feed`](Self::feed) with each piece and [`end`](Self::end) after the last.
///
/// As soon as the body is complete by its own syntax, `decide` is called, and the last bytes go out with the additions.
#[derive(Debug)]
pub(crate) enum Body {
    Json(Box<(Transcoder, JsonBody)>),
    Form(Box<FormBody>),
    /// Compressed, or a form with no boundary.
    Unread(Skip),
}

impl Body {
    pub(crate) fn new<'h>(
        dialect: &'static Dialect,
        header: &impl Fn(&str) -> Option<Cow<'h, str>>,
        may_restream: bool,
        settings: Arc<Settings>,
    ) -> Self {
        if header("content-encoding").is_some_and(|names| is_compressed(&names)) {
            return Self::Unread(Skip::EncodedRequest);
        }
        match dialect.request_format {
            RequestFormat::Json => {
                Self::Json(Box::new((Transcoder::default(), JsonBody::new(dialect, may_restream, settings))))
            }
            RequestFormat::Multipart => header("content-type")
                .and_then(|content_type| FormBody::new(&content_type, dialect.in_request, settings))
                .map_or(Self::Unread(Skip::UnreadableRequest), |form| Self::Form(Box::new(form))),
        }
    }

    /// Only a JSON body has a prompt to listen to.
    pub(crate) fn listen(&mut self, listener: Box<dyn PromptListener>) {
        if let Self::Json(both) = self {
            both.1.relay().add(listener);
        }
    }

    pub(crate) fn feed(&mut self, input: &[u8], out: &mut Vec<u8>, decide: Decide<'_>) {
        match self {
            Self::Json(both) => {
                let (transcoder, json) = &mut **both;
                transcoder.pass(input, out, |input, out| json.feed(input, out, decide));
            }
            Self::Form(form) => form.feed(input, out, decide),
            Self::Unread(_) => out.extend_from_slice(input),
        }
    }

    pub(crate) fn end(&mut self, out: &mut Vec<u8>) {
        match self {
            Self::Json(both) => {
                let (transcoder, json) = &mut **both;
                transcoder.pass(&[], out, |_, out| json.end(out));
                transcoder.end(out);
            }
            Self::Form(form) => form.end(out),
            Self::Unread(_) => {}
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        match self {
            Self::Json(both) => both.1.held_bytes(),
            Self::Form(_) | Self::Unread(_) => 0,
        }
    }

    /// Lets go of what is held.
    pub(crate) fn spill(&mut self, out: &mut Vec<u8>) {
        if let Self::Json(both) = self {
            let (transcoder, json) = &mut **both;
            transcoder.pass(&[], out, |_, out| json.release(Skip::MemoryFull, out));
        }
    }

    /// Why the body cannot be read, as soon as that is known.
    pub(crate) fn fault(&self) -> Option<Skip> {
        match self {
            Self::Json(both) => both.1.is_invalid().then_some(Skip::UnreadableRequest),
            Self::Form(form) => form.is_invalid().then_some(Skip::UnreadableRequest),
            Self::Unread(skip) => Some(*skip),
        }
    }
}
