//! Each proxy's CPU time on three kinds of traffic, and its peak memory.

use anyhow::Result;
use serde_json::json;

use super::client::Call;
use super::engine::BURST_TOKENS;
use super::median;
use super::proxies::{ENVOY, ENVOY_FILTER, ENVOY_FLOOR, ENVOY_USAGE, NGINX, Proxy, SIDECAR};

pub(super) const KINDS: [&str; 3] = ["Paced event", "Event in a burst", "Whole request"];

const TOKENS: u64 = 128;

pub(super) struct Cost {
    pub(super) name: String,
    /// For each of [`KINDS`].
    pub(super) microseconds: [f64; 3],
    peak_mib: f64,
}

pub(super) fn measure(proxies: &[Proxy], rounds: usize, lighten: usize) -> Result<Vec<Cost>> {
    let paced = Call::synthetic(true, TOKENS, json!({"gap_ms": 15}));
    let (burst, whole) = (Call::burst(), Call::synthetic(false, TOKENS, json!({})));
    let mut turns = vec![Vec::new(); proxies.len()];
    for _ in 0..rounds {
        for (proxy, turns) in proxies.iter().zip(&mut turns) {
            proxy.cpu_per_request(&burst, 2, 2)?;
            turns.push([
                proxy.cpu_per_request(&paced, 100 / lighten, 1)? / TOKENS as f64,
                proxy.cpu_per_request(&burst, 2, 20 / lighten)? / BURST_TOKENS as f64,
                proxy.cpu_per_request(&whole, 1, 1000 / lighten)?,
            ]);
        }
    }
    let cost = |(proxy, turns): (&Proxy, Vec<[f64; 3]>)| {
        let microseconds = [0, 1, 2].map(|kind| median(turns.iter().map(|turn| turn[kind])));
        Ok(Cost { name: proxy.name.clone(), microseconds, peak_mib: proxy.peak_mib()? })
    };
    proxies.iter().zip(turns).map(cost).collect()
}

pub(super) fn print(costs: &[Cost]) {
    let [paced, burst, whole] = KINDS;
    println!("\n{:<52}{paced:>14}{burst:>18}{whole:>16}{:>10}", "CPU time in microseconds", "Peak MiB");
    for Cost { name, microseconds: [paced, burst, whole], peak_mib } in costs {
        println!("{name:<52}{paced:>14.1}{burst:>18.2}{whole:>16.0}{peak_mib:>10.1}");
    }
    let find = |name| costs.iter().find(|cost| cost.name == name);
    for (ours, theirs) in [(SIDECAR, NGINX), (ENVOY_FILTER, ENVOY), (ENVOY_FILTER, ENVOY_USAGE), (ENVOY_FLOOR, ENVOY)] {
        if let Some((ours, theirs)) = find(ours).zip(find(theirs)) {
            let [paced, burst, whole] = [0, 1, 2].map(|kind| ours.microseconds[kind] / theirs.microseconds[kind]);
            println!("{:<52}{paced:>13.2}x{burst:>17.2}x{whole:>15.2}x", format!("{} / {}", ours.name, theirs.name));
        }
    }
}
