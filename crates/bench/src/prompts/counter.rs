//! Counting a text's tokens.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use toktally_tokenizer::Tokenizer;

use crate::http::{Call, describe_failure};
use crate::session::Session;

/// How prompt lengths are known.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LengthSource {
    Tokenizer,
    Engine,
    Approximate,
}

impl LengthSource {
    pub(crate) fn caveat(self) -> Option<&'static str> {
        (self == Self::Approximate).then_some(
            "Prompt lengths are approximate, at a token a word: the server has no /tokenize. \
             Give --tokenizer to make them exact.",
        )
    }
}

pub(crate) struct TokenCounter<'a> {
    method: Method<'a>,
    /// How many tokens the tokenizer puts around every prompt, such as BOS.
    pub(crate) special_tokens: usize,
}

enum Method<'a> {
    Tokenizer(Box<Tokenizer>),
    Vllm(&'a Session),
    LlamaCpp(&'a Session),
    Words,
}

impl<'a> TokenCounter<'a> {
    /// The best counter there is: the named tokenizer, the server's, or a count of words.
    pub(crate) fn new(tokenizer: Option<&str>, session: &'a Session) -> Result<Self> {
        let method = match tokenizer {
            Some(name) => Method::Tokenizer(Box::new(Tokenizer::load(name)?)),
            None => servers_method(session)?,
        };
        let special_tokens = method.count("one", true)?.saturating_sub(method.count("one", false)?);
        Ok(Self { method, special_tokens })
    }

    /// Without special tokens.
    pub(crate) fn count(&self, text: &str) -> Result<usize> {
        if text.is_empty() { Ok(0) } else { self.method.count(text, false) }
    }

    pub(crate) fn lengths(&self) -> LengthSource {
        match self.method {
            Method::Tokenizer(_) => LengthSource::Tokenizer,
            Method::Vllm(_) | Method::LlamaCpp(_) => LengthSource::Engine,
            Method::Words => LengthSource::Approximate,
        }
    }
}

fn servers_method(session: &Session) -> Result<Method<'_>> {
    for method in [Method::Vllm(session), Method::LlamaCpp(session)] {
        // llama.cpp answers vLLM's form with an empty list, so an answer alone proves nothing.
        match method.count("one two three four", false) {
            Ok(count) if count > method.count("one", false)? => return Ok(method),
            Err(error) if !error.is::<Refused>() => return Err(error),
            _ => {}
        }
    }
    Ok(Method::Words)
}

impl Method<'_> {
    fn count(&self, text: &str, special: bool) -> Result<usize> {
        let (session, body) = match self {
            Self::Words => return Ok(text.split_whitespace().count()),
            Self::Tokenizer(tokenizer) => {
                return Ok(tokenizer.encode(text).len() + if special { tokenizer.special_tokens() } else { 0 });
            }
            Self::Vllm(session) => {
                (session, json!({"model": session.model, "prompt": text, "add_special_tokens": special}))
            }
            Self::LlamaCpp(session) => {
                (session, json!({"model": session.model, "content": text, "add_special": special}))
            }
        };
        let (status, answer) = session.fetch(&Call::post("/tokenize", body.to_string()))?;
        match serde_json::from_slice::<Value>(&answer).unwrap_or_default()["tokens"].as_array() {
            Some(tokens) if status.is_success() => Ok(tokens.len()),
            _ => bail!(Refused(describe_failure(status, &answer))),
        }
    }
}

/// The server is there, but gave no tokens.
#[derive(Debug, thiserror::Error)]
#[error("the server's /tokenize failed ({0}); give --tokenizer to count without it")]
struct Refused(String);
