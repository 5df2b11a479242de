//! Judging what a host did against a golden file.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{bail, ensure};
use serde_json::Value;

use super::{Ending, Golden};
use crate::Engine;

/// The members of `timings` that hold a clock reading or a rate.
const READINGS: [&[u8]; 6] = [
    b"\"prompt_ms\":",
    b"\"prompt_per_second\":",
    b"\"prompt_per_token_ms\":",
    b"\"predicted_ms\":",
    b"\"predicted_per_second\":",
    b"\"predicted_per_token_ms\":",
];

/// Stands for any count above 0. An estimate depends on what the host has learned from other files.
const ESTIMATE: &str = "an estimate";

/// The clock that a host ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The file's own times, so readings must agree to the third decimal.
    Virtual,
    /// Any number will do for a reading.
    Real,
}

/// Checks that two bodies are the same bytes, apart from the times and rates in `timings`.
pub fn same_bytes(got: &[u8], wanted: &[u8], clock: Clock) -> anyhow::Result<()> {
    if got == wanted {
        return Ok(());
    }
    let (mut here, mut there) = (0, 0);
    loop {
        let follows_key = || READINGS.iter().any(|key| wanted[..there].ends_with(key));
        if there > 0
            && wanted[there - 1] == b':'
            && follows_key()
            && let (Some((reading, length)), Some((expected, expected_length))) =
                (number(&got[here..]), number(&wanted[there..]))
            && (clock == Clock::Real || close(reading, expected))
        {
            (here, there) = (here + length, there + expected_length);
        }
        match (got.get(here), wanted.get(there)) {
            (None, None) => break,
            (byte, expected) if byte == expected => (here, there) = (here + 1, there + 1),
            _ => bail!("byte {here} differs\n   got: {}\nwanted: {}", around(got, here), around(wanted, there)),
        }
    }
    Ok(())
}

impl Golden {
    /// Sends the request to a host in front of `engine`, and checks what the engine and the client get.
    /// Returns the `x-request-id`, by which the caller finds the record for [`Golden::check_record`].
    pub fn play(&self, engine: &Engine, host: SocketAddr, more_headers: &[(&str, &str)]) -> anyhow::Result<String> {
        static PLAYED: AtomicU64 = AtomicU64::new(0);
        let id = format!("golden-{}-{}", std::process::id(), PLAYED.fetch_add(1, Ordering::Relaxed));
        // The sidecar may try a refused request again without our fields. The engine refuses that one too.
        (0..if self.response.status >= 400 { 2 } else { 1 }).for_each(|_| engine.on(&id, self.script()));
        let request = self.request.clone().header("x-request-id", &id);
        let request = more_headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let leaves = self.ending == Ending::ClientLeaves;
        let answer = request.send_until(host, |body| leaves && self.check_client_body(body, Clock::Real).is_ok())?;
        ensure!(answer.status == self.client_status, "the client got status {}: {}", answer.status, answer.text());
        let received = engine.requests().into_iter().find(|seen| seen.header("x-request-id") == Some(&id));
        self.check_engine_body(received.as_ref().map(|request| &*request.body))?;
        self.check_client_body(&answer.body, Clock::Real)?;
        let clean = self.ending == Ending::Clean || self.client_status != self.response.status;
        ensure!(answer.complete == clean, "the client's body ended {}", if clean { "badly" } else { "cleanly" });
        if leaves {
            ensure!(received.is_some_and(|request| request.was_abandoned()), "the engine's request stayed open");
        }
        Ok(id)
    }

    /// Checks the request's body at the engine; none if no whole request came.
    pub fn check_engine_body(&self, got: Option<&[u8]>) -> anyhow::Result<()> {
        match (got, &self.engine_gets) {
            (Some(got), Some(wanted)) => same_bytes(got, wanted, Clock::Virtual),
            (None, None) => Ok(()),
            (Some(_), None) => bail!("the request reached the engine"),
            (None, Some(_)) => bail!("the request did not reach the engine"),
        }
        .map_err(|error| error.context("the request at the engine is wrong"))
    }

    /// Checks the client's body. The engine's own times must be right on any clock.
    pub fn check_client_body(&self, got: &[u8], clock: Clock) -> anyhow::Result<()> {
        let Some(wanted) = &self.client_gets else {
            let error = serde_json::from_slice::<Value>(got).unwrap_or_default();
            ensure!(error["error"]["message"].is_string(), "the client got no error object: {}", around(got, 0));
            return Ok(());
        };
        let clock = if self.timed_by_engine() { Clock::Virtual } else { clock };
        same_bytes(got, wanted, clock).map_err(|error| error.context("the client's body is wrong"))
    }

    /// Checks the record, as JSON. On a real clock, only times that come from the engine are compared.
    pub fn check_record(&self, got: Option<&Value>, clock: Clock) -> anyhow::Result<()> {
        let (got, wanted) = match (got, &self.record) {
            (Some(got), Some(wanted)) => (got, wanted),
            (None, None) => return Ok(()),
            (Some(got), None) => bail!("a request that is not metered left a record: {got}"),
            (None, Some(_)) => bail!("there is no record"),
        };
        let seen_by_client = |key: &str| ["ttft_ms", "tpot_ms", "duration_ms"].contains(&key);
        let clocked = |key: &str| key.ends_with("_ms") && (seen_by_client(key) || !self.timed_by_engine());
        let wrong = wanted.iter().filter(|(key, expected)| match (got[key].as_f64(), expected.as_f64()) {
            _ if clock == Clock::Real && clocked(key) => false,
            (Some(reading), Some(expected)) if key.ends_with("_ms") => !close(reading, expected),
            (Some(count), Some(expected)) => count != expected,
            (Some(count), None) if *expected == ESTIMATE => count < 1.0,
            _ => got.get(key) != Some(expected),
        });
        let wrong: Vec<_> = wrong.map(|(key, expected)| format!("{key} is {}, not {expected}", got[key])).collect();
        ensure!(wrong.is_empty(), "the record is wrong: {}", wrong.join("; "));
        Ok(())
    }

    fn timed_by_engine(&self) -> bool {
        self.record.as_ref().and_then(|record| record.get("timing_source")).is_some_and(|source| source == "engine")
    }
}

/// The number at the start of `bytes`, and its length.
fn number(bytes: &[u8]) -> Option<(f64, usize)> {
    let length = bytes.iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
    Some((std::str::from_utf8(&bytes[..length]).ok()?.parse().ok()?, length))
}

/// Allows for rounding to three decimals, of a reading or of the interval under a rate.
fn close(reading: f64, expected: f64) -> bool {
    (reading - expected).abs() <= 0.0011 + expected.abs() * 2e-4
}

fn around(bytes: &[u8], at: usize) -> String {
    format!("{:?}", String::from_utf8_lossy(&bytes[at.saturating_sub(90)..bytes.len().min(at + 150)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_readings_may_differ_and_only_on_a_real_clock() {
        let wanted = br#"{"prompt_n":4,"prompt_ms":100.0,"cache_n":-1}"#;
        let same = |got: &str, clock| same_bytes(got.as_bytes(), wanted, clock).is_ok();
        assert!(same(r#"{"prompt_n":4,"prompt_ms":100.0004,"cache_n":-1}"#, Clock::Virtual));
        assert!(same(r#"{"prompt_n":4,"prompt_ms":7.25,"cache_n":-1}"#, Clock::Real));
        assert!(!same(r#"{"prompt_n":4,"prompt_ms":7.25,"cache_n":-1}"#, Clock::Virtual));
        assert!(!same(r#"{"prompt_n":4,"prompt_ms":null,"cache_n":-1}"#, Clock::Real));
        assert!(!same(r#"{"prompt_n":5,"prompt_ms":100.0,"cache_n":-1}"#, Clock::Real));
        assert!(!same(r#"{"prompt_n":4,"prompt_ms":100.0,"cache_n":-1} "#, Clock::Real));
        assert!(!same(r#"{"prompt_n":4,"prompt_ms":100.0"#, Clock::Real));
    }
}
