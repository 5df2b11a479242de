//! What vLLM's `/metrics` say about its cache.

use std::collections::BTreeMap;

use toktally_ledger::exposition::{label, sample};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Pool {
    pub(crate) block_tokens: u64,
    /// Of all data-parallel engines together, or 0 if prefix caching is off.
    pub(crate) blocks: u64,
    /// A restart changes `started` and lowers `prompt_tokens`. With several API processes, vLLM gives no start time.
    pub(crate) started: Option<f64>,
    pub(crate) prompt_tokens: f64,
}

impl Pool {
    pub(super) fn from_metrics(metrics: &str) -> Option<Self> {
        let (mut pool, mut by_engine) = (Self::default(), BTreeMap::new());
        for (name, labels, value) in metrics.lines().filter(|line| line.starts_with("vllm:")).filter_map(sample) {
            let number = |name| label(labels, name)?.parse::<u64>().ok();
            match name {
                "vllm:cache_config_info" => {
                    pool.block_tokens = number("block_size")?;
                    let is_off = label(labels, "enable_prefix_caching") == Some("False");
                    by_engine.insert(label(labels, "engine"), if is_off { 0 } else { number("num_gpu_blocks")? });
                }
                "vllm:prompt_tokens_total" => pool.prompt_tokens += value,
                "vllm:prompt_tokens_created" => _ = pool.started.get_or_insert(value),
                _ => {}
            }
        }
        pool.blocks = by_engine.into_values().fold(0, u64::saturating_add);
        // A request holds a block's ids until the block is full, so the size needs a limit.
        (1..=1 << 16).contains(&pool.block_tokens).then_some(pool)
    }

    /// The blocks that stay cached in a pool of `size` times this one, while so many requests run.
    pub(super) fn capacity(&self, size: f64, requests: usize) -> u32 {
        // One block is reserved, and each request ends in a partly filled block, which is not cached.
        (self.blocks as f64 * size - 1.0 - requests as f64) as u32
    }

    pub(super) fn has_restarted_since(&self, earlier: &Self) -> bool {
        (self.started, self.blocks) != (earlier.started, earlier.blocks) || self.prompt_tokens < earlier.prompt_tokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn info(engine: u8, caching: &str) -> String {
        format!(
            "vllm:cache_config_info{{_block_size=\"1\",block_size=\"64\",enable_prefix_caching=\"{caching}\",\
             engine=\"{engine}\",mamba_block_size=\"None\",num_gpu_blocks=\"100\"}} 1.0\n"
        )
    }

    #[test]
    fn the_pools_of_data_parallel_engines_add_up() {
        let pool = Pool::from_metrics(&(info(0, "True") + &info(1, "True"))).unwrap();
        assert_eq!((pool.block_tokens, pool.capacity(1.0, 1), pool.capacity(2.0, 8)), (64, 198, 391));
    }

    #[test]
    fn without_prefix_caching_no_size_holds_anything() {
        assert_eq!(Pool::from_metrics(&info(0, "False")).unwrap().capacity(8.0, 1), 0);
        assert_eq!(Pool::from_metrics("vllm:prompt_tokens_total 3.0"), None);
    }
}
