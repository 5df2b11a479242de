//! One request's way through the model, from its first byte to the fields of its record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use toktally_core::internal::{Blocks, Piece, PromptFacts, PromptListener};
use toktally_core::{Api, CachedSource, Exchange, Record};
use toktally_ledger::cache::Curve;

use super::digest::hash;
use super::model::CacheModel;
use super::outline::{Change, Outline, OutlineReader};
use super::pool::Pool;
use super::turns::Turn;

/// Later blocks are not modelled. With vLLM's usual blocks of 16, this is four million tokens.
const MAX_BLOCKS: usize = 1 << 18;

/// Has the model follow an exchange that has just begun, if its API generates text.
pub(crate) fn listen(model: &Arc<CacheModel>, exchange: &mut Exchange) {
    let api = exchange.api();
    if matches!(api, Api::Chat | Api::Completions | Api::Responses | Api::Messages) {
        let (model, mut reader) = (AssertUnwindSafe(model.clone()), OutlineReader::default());
        reader.skips_billing_header = api == Api::Messages && model.state().pool.is_some();
        exchange.listen(Box::new(ModelledRequest { model, api, reader, prompt: Prompt::default(), ids: None }));
    }
}

/// The exchange drives it as a [`PromptListener`].
struct ModelledRequest {
    model: AssertUnwindSafe<Arc<CacheModel>>,
    api: Api,
    reader: OutlineReader,
    prompt: Prompt,
    /// From the response's start, if the engine's pool is known.
    ids: Option<Ids>,
}

/// What the request itself says.
#[derive(Default)]
struct Prompt {
    outline: Outline,
    /// What the hash of its first block starts from.
    seed: u64,
    is_stream: bool,
    choices: u64,
    /// The keys under which its turn will be stored. None if the request does not have the whole conversation.
    keys: Vec<u64>,
    earlier: Option<Earlier>,
    /// The requests in flight when it was sent, itself among them.
    concurrency: usize,
    _in_flight: Option<Arc<()>>,
}

/// The remembered request that this one has the most in common with.
struct Earlier {
    turn: Arc<Turn>,
    /// Whether it is of the same session. Only then is a difference recorded as `prompt_change`.
    is_of_session: bool,
    change: Change,
    /// An estimate, unless this request only adds to that one.
    shared_tokens: u64,
}

struct Ids {
    pool: Pool,
    cutter: Blocks,
    /// Those of the prompt, and then of the output.
    blocks: Vec<u64>,
    prompt_ids: Option<u64>,
    /// The engine looks a prompt up when it starts on it, and by a long stream's end its blocks would seem evicted.
    /// These are the depths at the start: by the prompt's ids, or else of the blocks shared with the earlier request.
    first_depths: Option<Vec<u32>>,
    shared_depths: Vec<u32>,
}

impl PromptListener for ModelledRequest {
    fn piece(&mut self, piece: Piece<'_>) {
        self.reader.read(piece);
    }

    fn request_read(&mut self, facts: &PromptFacts<'_>) {
        let (mut outline, state) = (std::mem::take(&mut self.reader).finish(), self.model.state());
        let weights = facts.model.and_then(|name| state.weights.get(name)).or(state.weights.values().next());
        let cache = hash((weights.copied().unwrap_or_else(|| hash(facts.model)), outline.salt));
        let (session, system) = (facts.record.session.as_deref(), outline.whole_system());
        let sender = hash((cache, &facts.record.tenant, session));
        // An agent's session also has side requests and subagents, each with its own system prompt and first message.
        // So a request continues the one that has its first message, or else the session's last with its system prompt.
        let keys = outline.opening().filter(|_| facts.has_whole_prompt).map(|opening| {
            let by_system = session.map(|_| (hash(("system", sender, system)), true));
            let of_anyone = (hash(("anyone", cache, outline.tools, system)), false);
            [Some((hash(("opening", sender, opening)), session.is_some())), by_system, Some(of_anyone)]
        });
        let keys = keys.into_iter().flatten().flatten();
        let found = keys.clone().find_map(|(key, is_of_session)| Some((state.turns.get(key)?, is_of_session)));
        let (concurrency, _in_flight) = (Arc::strong_count(&state.in_flight), Some(state.in_flight.clone()));
        drop(state);
        let earlier = found.map(|(turn, is_of_session)| {
            let (change, share) = outline.compare(&turn.outline);
            Earlier { shared_tokens: (turn.prompt_tokens as f64 * share) as u64, turn, is_of_session, change }
        });
        let (seed, keys) = (hash((cache, outline.media)), keys.map(|(key, _)| key).collect());
        outline.shrink();
        let &PromptFacts { is_stream, choices, .. } = facts;
        self.prompt = Prompt { outline, seed, is_stream, choices, keys, earlier, concurrency, _in_flight };
    }

    fn response_begins(&mut self) -> bool {
        let state = self.model.state();
        self.ids = state.pool.map(|pool| Ids {
            shared_depths: match self.api {
                Api::Messages | Api::Responses if self.prompt.is_stream => {
                    state.index.depths(self.prompt.shared_blocks(&pool))
                }
                _ => Vec::new(),
            },
            ..Ids::new(pool)
        });
        self.ids.is_some()
    }

    fn ids(&mut self, text: &[u8]) {
        if let Some(Ids { cutter, blocks, .. }) = self.ids.as_mut().filter(|ids| ids.blocks.len() < MAX_BLOCKS) {
            cutter.add(text, |block| blocks.push(hash((blocks.last().unwrap_or(&self.prompt.seed), block))));
        }
    }

    fn prompt_ends(&mut self, count: u64) {
        let Some(ids) = &mut self.ids else { return };
        ids.prompt_ids = Some(count);
        // The other APIs have the prompt's ids at their end.
        if self.prompt.is_stream && matches!(self.api, Api::Chat | Api::Completions) {
            ids.first_depths = Some(self.model.state().index.touch(&ids.blocks));
        }
    }

    fn finish(&mut self, record: &mut Record) {
        let Some(prompt_tokens) = record.prompt_tokens.filter(|tokens| *tokens > 0) else { return };
        let mut turn = Turn { prompt_tokens, block_tokens: 1, ..Turn::default() };
        let pool = self.model.state().pool;
        let (reusable, estimate) = match self.ids.take().or(pool.map(Ids::new)) {
            Some(ids) => {
                let curve = self.look_up(ids, record.completion_tokens.unwrap_or(0), &mut turn);
                record.reusable_tokens = turn.has_ids.then_some(curve.reusable);
                // Without ids or a conversation, nothing is known of the prompt.
                let is_known = turn.has_ids || !self.prompt.keys.is_empty();
                // Several choices hit each other's blocks, so the engine's count is no measure of the model.
                record.cache_curve = (is_known && self.prompt.choices == 1).then(|| curve.to_string());
                (curve.reusable, is_known.then(|| curve.today()))
            }
            None => {
                let of_session = self.prompt.earlier.as_ref().filter(|earlier| earlier.is_of_session);
                let shared = of_session.map(|earlier| earlier.shared_tokens.min(prompt_tokens - 1));
                (shared.unwrap_or(0), shared.filter(|_| record.cached_missing))
            }
        };
        if record.cached_tokens.is_none() && estimate.is_some() {
            (record.cached_tokens, record.cached_source) = (estimate, CachedSource::Model);
        }
        let Prompt { outline, keys, earlier, .. } = std::mem::take(&mut self.prompt);
        turn.outline = outline;
        if let Some(earlier) = earlier.filter(|earlier| earlier.is_of_session) {
            earlier.explain(&turn, reusable.max(record.cached_tokens.unwrap_or(0)), record);
        }
        let (turn, mut state) = (Arc::new(turn), self.model.state());
        keys.into_iter().for_each(|key| state.turns.store(key, turn.clone()));
    }
}

impl ModelledRequest {
    /// Gives the request's curve, leaves its blocks in the index, and those of its prompt in `turn`.
    fn look_up(&self, ids: Ids, output_tokens: u64, turn: &mut Turn) -> Curve {
        let Ids { pool, mut blocks, prompt_ids, first_depths, shared_depths, .. } = ids;
        let shared = self.prompt.shared_blocks(&pool);
        let in_blocks = |tokens: u64| (tokens / pool.block_tokens).min(MAX_BLOCKS as u64) as usize;
        // The last token of the output is never fed back.
        let computed = in_blocks(turn.prompt_tokens.saturating_add(output_tokens.saturating_sub(1)));
        (turn.has_ids, turn.block_tokens) = (prompt_ids == Some(turn.prompt_tokens), pool.block_tokens);
        if !turn.has_ids {
            // Made-up hashes stand for the new blocks, which take room in the cache all the same.
            blocks = shared[..shared.len().min(in_blocks(turn.prompt_tokens))].to_vec();
            blocks.resize_with(computed, || fastrand::u64(..));
        }
        blocks.truncate(computed);
        let mut depths = self.model.state().index.touch(&blocks);
        let common = shared.iter().zip(&blocks).take_while(|(one, other)| one == other).count();
        depths.iter_mut().zip(shared_depths).take(common).for_each(|(depth, at_start)| *depth = at_start);
        blocks.truncate(in_blocks(turn.prompt_tokens));
        blocks.shrink_to_fit();
        turn.blocks = blocks;
        let capacity = |size| pool.capacity(size, self.prompt.concurrency);
        Curve::new(&first_depths.unwrap_or(depths), turn.prompt_tokens, pool.block_tokens, capacity)
    }
}

impl Ids {
    fn new(pool: Pool) -> Self {
        let cutter = Blocks::new(pool.block_tokens as usize);
        Self { pool, cutter, blocks: Vec::new(), prompt_ids: None, first_depths: None, shared_depths: Vec::new() }
    }
}

impl Prompt {
    /// The earlier request's blocks that this one should start with, going by their outlines.
    fn shared_blocks(&self, pool: &Pool) -> &[u64] {
        let earlier = self.earlier.as_ref().filter(|earlier| earlier.turn.block_tokens == pool.block_tokens);
        earlier.map_or(&[], |Earlier { turn, shared_tokens, .. }| {
            &turn.blocks[..turn.blocks.len().min((shared_tokens / pool.block_tokens) as usize)]
        })
    }
}

impl Earlier {
    /// Sets `prompt_change` and `lost_tokens`.
    fn explain(&self, turn: &Turn, reusable: u64, record: &mut Record) {
        let earlier = &*self.turn;
        let is_comparable = (turn.has_ids && earlier.has_ids)
            && (turn.block_tokens, turn.outline.media) == (earlier.block_tokens, earlier.outline.media)
            && turn.outline.messages.starts_with(&earlier.outline.messages);
        let change = match self.change {
            Change::None if is_comparable && !turn.blocks.starts_with(&earlier.blocks) => Change::Template,
            change => change,
        };
        let possible = earlier.prompt_tokens.min(turn.prompt_tokens - 1) / turn.block_tokens * turn.block_tokens;
        record.prompt_change = Some(change.to_string());
        record.lost_tokens = Some(if change == Change::None { 0 } else { possible.saturating_sub(reusable) });
    }
}
