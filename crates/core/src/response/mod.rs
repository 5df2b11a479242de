//! A response on its way to the client: decoded if need be, read, edited, and for `restream` assembled.

mod amend;
mod assemble;
mod body;
mod document;
mod embedded;
mod inflate;
mod relay;
mod stream;
mod template;
mod whole;

use std::borrow::Cow;
use std::time::Duration;

use self::assemble::Assembler;
use self::body::{Body, Media};
pub(crate) use self::document::Document;
use self::inflate::{Inflater, STEP_BYTES};
#[cfg(feature = "internal")]
pub(crate) use self::template::Template;
use crate::account::Account;
use crate::dialect::Meaning;
use crate::skip::Skip;

/// What a host has to do to the response's head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResponsePlan {
    /// The body may change its length: remove or recompute `content-length`. If false, the output equals the input.
    pub rewrites: bool,
    /// A compressed body is decoded, since it has things to hide: remove `content-encoding`.
    pub decodes: bool,
    /// The stream becomes one `application/json` body, whose status is [`Exchange::status`](crate::Exchange::status)
    /// once that body has come out.
    pub assembles: bool,
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) plan: ResponsePlan,
    body: Body,
    inflater: Option<Box<Inflater>>,
    assembler: Option<Box<Assembler>>,
    /// How many bytes the head still promises.
    remaining: Option<u64>,
}

impl Response {
    pub(crate) fn new<'h>(
        status: u16,
        header: impl Fn(&str) -> Option<Cow<'h, str>>,
        fast_path: bool,
        now: Duration,
        account: &mut Account,
    ) -> Self {
        let remaining = header("content-length").and_then(|length| length.trim().parse().ok());
        let mut response = Self {
            status,
            plan: ResponsePlan::default(),
            body: Body::opaque(),
            inflater: None,
            assembler: None,
            remaining,
        };
        if !(200..300).contains(&status) {
            account.failed = true;
            return response;
        }
        let media = Media::of(&header("content-type").unwrap_or_default());
        let encoding = header("content-encoding").map(|name| name.trim().to_ascii_lowercase()).unwrap_or_default();
        // At `/invocations`, a body with `messages` may be answered with embeddings.
        if media.is_bytes && (!account.dialect.generates || header("metadata").is_some()) {
            read_metadata(header("metadata").as_deref().unwrap_or_default(), now, account);
            return response;
        }
        let is_encoded = !matches!(encoding.as_str(), "" | "identity");
        if is_encoded {
            let Some(inflater) = Inflater::new(&encoding) else {
                account.skip(Skip::EncodedResponse);
                return response;
            };
            response.inflater = Some(Box::new(inflater));
        }
        let may_rewrite = account.dialect.generates && (!is_encoded || account.plan.hides_anything());
        response.body = Body::new(media, may_rewrite, fast_path, account);
        let rewrites = may_rewrite && !response.body.is_opaque();
        let assembles = account.plan.restreams && account.streaming;
        response.assembler = assembles.then(|| Box::new(Assembler::new(account.plan.api)));
        response.plan = ResponsePlan { rewrites, decodes: rewrites && is_encoded, assembles };
        response
    }

    pub(crate) fn feed(&mut self, input: &[u8], now: Duration, account: &mut Account, out: &mut Vec<u8>) {
        if !self.plan.rewrites {
            out.extend_from_slice(input);
        }
        if self.inflater.is_none() {
            self.drive(account, out, |body, account, out| body.feed(input, now, account, out));
        }
        for step in input.chunks(STEP_BYTES) {
            let Some((decoded, is_sound)) = self.inflater.as_mut().map(|inflater| inflater.decode(step)) else { break };
            self.drive(account, out, |body, account, out| body.feed(&decoded, now, account, out));
            if !is_sound {
                account.skip(Skip::EncodedResponse);
            }
        }
        self.remaining = self.remaining.map(|remaining| remaining.saturating_sub(input.len() as u64));
        // With trailers, a host may learn of the end too late to send anything more.
        if self.remaining == Some(0) {
            self.end(now, account, out);
        }
    }

    pub(crate) fn end(&mut self, now: Duration, account: &mut Account, out: &mut Vec<u8>) {
        self.drive(account, out, |body, account, out| body.end(now, account, out));
    }

    /// Takes what can still be learned from a body that may not have been read to its end.
    pub(crate) fn abandon(&self, now: Duration, account: &mut Account) {
        self.body.abandon(now, account);
    }

    pub(crate) fn resume(&mut self, now: Duration, account: &mut Account, out: &mut Vec<u8>) {
        self.drive(account, out, |body, account, out| body.resume(now, account, out));
    }

    pub(crate) fn spill(&mut self, account: &mut Account, out: &mut Vec<u8>) {
        self.drive(account, out, |body, account, out| body.spill(account, out));
    }

    /// Lets the body take a step, and sends what it writes to where it belongs.
    fn drive(
        &mut self,
        account: &mut Account,
        out: &mut Vec<u8>,
        step: impl FnOnce(&mut Body, &mut Account, &mut Vec<u8>),
    ) {
        let mut aside = Vec::new();
        step(&mut self.body, account, if self.plan.rewrites && !self.plan.assembles { out } else { &mut aside });
        if let Some(assembler) = &mut self.assembler {
            assembler.feed(&aside);
        }
        let limit = account.settings.limits.held_bytes_total;
        if self.assembler.take_if(|assembler| assembler.held_bytes() > limit).is_some() {
            out.extend_from_slice(assemble::TOO_LARGE);
            (self.status, account.failed) = (502, true);
            account.skip(Skip::MemoryFull);
        }
        let is_over = account.clock.answered.is_some() || self.body.has_ended();
        if let Some(assembler) = self.assembler.take_if(|_| is_over)
            && let Some(error_status) = assembler.finish(account.has_whole_answer(), out)
        {
            (self.status, account.failed) = (error_status, true);
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.body.is_paused()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.body.held_bytes() + self.assembler.as_ref().map_or(0, |assembler| assembler.held_bytes())
    }

    /// Whether every byte that the head promised has gone out.
    pub(crate) fn is_delivered(&self) -> bool {
        self.remaining == Some(0) && !self.is_paused()
    }

    pub(crate) fn is_opaque(&self) -> bool {
        self.body.is_opaque()
    }
}

/// Embeddings in the `bytes` encoding have their usage in a header.
fn read_metadata(json: &str, now: Duration, account: &mut Account) {
    let mut document = Document::new(account.dialect.in_body, &[]);
    if document.read_all(json.as_bytes(), account) {
        account.absorb(&document.facts, Meaning { final_usage: true, ..Meaning::default() }, now);
    }
}
