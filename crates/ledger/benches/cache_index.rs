//! The memory that the cache model's index takes for 100 million tokens. It fails if they do not fit.

use toktally_ledger::cache::Index;

const TOKENS: u64 = 100_000_000;
const BLOCK_TOKENS: u64 = 64;
/// The index's share of the default `cache.index_bytes`.
const LIMIT_BYTES: usize = 48 << 20;

fn main() {
    for prompt_tokens in [1024, 25_000] {
        let (blocks, prompts) =
            (prompt_tokens / BLOCK_TOKENS, TOKENS.div_ceil(prompt_tokens / BLOCK_TOKENS * BLOCK_TOKENS));
        // No two prompts share a block, which is the costliest case. The odd factor scatters the hashes.
        let hashes = |prompt: u64| {
            Vec::from_iter(
                (prompt * blocks..(prompt + 1) * blocks).map(|block| block.wrapping_mul(0x9E37_79B9_7F4A_7C15)),
            )
        };
        let memory = allocation_counter::measure(|| {
            let mut index = Index::new(LIMIT_BYTES);
            (0..prompts).for_each(|prompt| drop(index.touch(&hashes(prompt))));
            assert_eq!(index.depths(&hashes(0)).len() as u64, blocks, "the first prompt was forgotten");
        });
        println!("Prompts of {prompt_tokens} tokens: {:.1} MiB", memory.bytes_max as f64 / f64::from(1 << 20));
        assert!(memory.bytes_max <= LIMIT_BYTES as u64);
    }
}
