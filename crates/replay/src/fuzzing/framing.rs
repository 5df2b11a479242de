//! The headers that say how a body is encoded and how long it is, and that may be wrong about its length.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::Request;

/// From the lowest bit: gzip, two bits for the response's `content-length`, and two for the request's.
#[derive(Clone, Copy)]
pub(super) struct Framing(pub(super) u8);

impl Framing {
    pub(super) fn request(self, mut request: Request) -> Request {
        request.headers.extend(content_length(self.0 >> 3, request.body.len()));
        request
    }

    /// The headers, and the body as it is sent.
    pub(super) fn response(self, body: &[u8]) -> std::io::Result<(BTreeMap<String, String>, Vec<u8>)> {
        let (mut headers, mut sent) = (BTreeMap::new(), body.to_vec());
        if self.is_gzip() {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(body)?;
            sent = encoder.finish()?;
            headers.insert("content-encoding".into(), "gzip".into());
        }
        headers.extend(content_length(self.0 >> 1, sent.len()));
        Ok((headers, sent))
    }

    pub(super) fn response_length_is_stale(self) -> bool {
        (self.0 >> 1) & 3 >= 2
    }

    /// What a client reads of a body. The core passes gzip on as it is unless it has something to hide.
    pub(super) fn decoded(self, body: &[u8]) -> Vec<u8> {
        let mut plain = Vec::new();
        if self.is_gzip() && GzDecoder::new(body).read_to_end(&mut plain).is_ok() { plain } else { body.to_vec() }
    }

    fn is_gzip(self) -> bool {
        self.0 & 1 == 1
    }
}

/// None, the right one, or one that is too short, as Envoy leaves it when another filter has lengthened the body.
fn content_length(bits: u8, length: usize) -> Option<(String, String)> {
    let stated = [None, Some(length), Some(length.saturating_sub(1)), Some(length / 3)][usize::from(bits & 3)]?;
    Some(("content-length".into(), stated.to_string()))
}
