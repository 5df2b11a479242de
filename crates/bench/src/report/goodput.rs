//! Goodput: the requests a second that met every latency objective.

use std::str::FromStr;

use crate::load::Reply;

/// One `KEY:MS` of `--goodput`.
#[derive(Clone, Copy)]
pub(crate) struct Objective {
    latency: Latency,
    limit_ms: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Latency {
    Ttft,
    Tpot,
    E2el,
}

impl FromStr for Objective {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, limit) = text.split_once(':').ok_or("expected KEY:MILLISECONDS, such as ttft:500")?;
        let latency = match key.trim().to_lowercase().as_str() {
            "ttft" => Latency::Ttft,
            "tpot" => Latency::Tpot,
            "e2el" => Latency::E2el,
            _ => return Err("the key must be ttft, tpot or e2el"),
        };
        let limit_ms = limit.trim().parse().ok().filter(|ms| *ms >= 0.0);
        Ok(Self { latency, limit_ms: limit_ms.ok_or("the limit must be a number of milliseconds, from 0 up")? })
    }
}

/// As in vLLM, the last limit given for a latency counts, and a reply of one token has a TPOT of 0.
pub(super) fn meets(reply: &Reply, objectives: &[Objective]) -> bool {
    let tpot_ms = reply.tpot_ms().unwrap_or(0.0);
    let times = [(Latency::Ttft, reply.ttft_ms()), (Latency::Tpot, tpot_ms), (Latency::E2el, reply.latency_ms())];
    times.into_iter().all(|(latency, ms)| {
        objectives
            .iter()
            .rfind(|objective| objective.latency == latency)
            .is_none_or(|objective| ms <= objective.limit_ms)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_good_at_or_under_every_limit() {
        let meets = |reply: &Reply, flags: &str| {
            meets(reply, &flags.split(' ').map(|flag| flag.parse().unwrap()).collect::<Vec<_>>())
        };
        let reply = Reply { chunk_times: vec![100.0, 110.0, 160.0], output_tokens: 4, ..Reply::default() };
        assert!(meets(&reply, "ttft:100 TPOT:20 e2el:160") && meets(&reply, "ttft:1 ttft:100"));
        for flags in ["ttft:99.9", "ttft:100 tpot:19.9", "e2el:159 tpot:20"] {
            assert!(!meets(&reply, flags), "{flags}");
        }
        assert!(meets(&Reply { output_tokens: 1, ..reply }, "tpot:0"));
    }
}
