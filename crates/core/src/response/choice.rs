//! Gathers the texts and token ids of one choice as a document is read, and hands them to the listener.

use crate::dialect::Node;
use crate::json::{extend_within, read_run, skip_run};
use crate::observed::{Listener, Output};

/// Output ids are handed over in batches of about this many, or of 64 times as many while their choice is unknown.
const ID_BATCH: usize = 1024;
/// A buffer that grew past this for one large event is given back afterwards.
pub(super) const KEPT_CAPACITY: usize = 4096;

/// What has been read of the current choice. The document fills it, and calls [`end`](Self::end) at the choice's end.
#[derive(Debug, Default)]
pub(super) struct ChoiceReader {
    pub(super) index: Option<u64>,
    pub(super) ids_follow_text: bool,
    pub(super) calls_tool: bool,
    pub(super) finishes: bool,
    ids: Vec<u32>,
    has_ids: bool,
    thought: Vec<u8>,
    /// Some engines send a thought under both of its names. The first one counts.
    pub(super) thought_node: Option<Node>,
    answer: Vec<u8>,
    text_bytes: u64,
    /// How many ids the prompt that is being read has had.
    prompt_ids: u64,
}

impl ChoiceReader {
    pub(super) fn clear(&mut self) {
        for text in [&mut self.thought, &mut self.answer] {
            text.clear();
            text.shrink_to(KEPT_CAPACITY);
        }
        self.ids.clear();
        self.ids.shrink_to(ID_BATCH);
        (self.index, self.thought_node, self.prompt_ids, self.text_bytes) = (None, None, 0, 0);
        (self.has_ids, self.ids_follow_text, self.calls_tool, self.finishes) = (false, false, false, false);
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.thought.len() + self.answer.len()
    }

    /// Takes a piece of an `Answer`, a `Thought` or a `ThoughtAlias`.
    pub(super) fn text(&mut self, node: Node, text: &[u8], limit: usize) {
        if node == Node::Answer || *self.thought_node.get_or_insert(node) == node {
            extend_within(if node == Node::Answer { &mut self.answer } else { &mut self.thought }, text, limit);
            self.text_bytes += text.len() as u64;
        }
    }

    /// Takes one id of the list `PromptIds` or `OutputIds`, or with `None` the end of that list.
    pub(super) fn id(&mut self, list: Node, id: Option<u32>, listener: &mut dyn Listener) {
        match (list, id) {
            (Node::PromptIds, Some(id)) => {
                self.prompt_ids += 1;
                listener.prompt_ids(&[id]);
            }
            (Node::PromptIds, None) => {
                listener.prompt_end(self.index.unwrap_or(0), std::mem::take(&mut self.prompt_ids))
            }
            (_, Some(id)) => self.ids.push(id),
            (_, None) => self.has_ids = true,
        }
    }

    /// Takes the run of output ids at the start of `input`, much faster than one by one, and gives its length.
    pub(super) fn output_id_run(&mut self, input: &[u8]) -> usize {
        // An id takes about five bytes.
        self.ids.reserve((input.len() / 5).min(ID_BATCH));
        read_run(input, 0, &mut self.ids)
    }

    /// The same for a prompt's ids. Those that the listener does not need are only counted.
    #[inline(never)]
    pub(super) fn prompt_id_run(&mut self, input: &[u8], listener: &mut dyn Listener) -> usize {
        let (passed, unread) = listener.last_prompt_ids_needed().map_or((0, 0), |needed| skip_run(input, needed));
        listener.unread_prompt_ids(input.split_at(passed).0);
        // The end of the list of output ids serves as a buffer.
        let output_ids = self.ids.len();
        let length = read_run(input, passed, &mut self.ids);
        self.prompt_ids += unread + (self.ids.len() - output_ids) as u64;
        listener.prompt_ids(self.ids.drain(output_ids..).as_slice());
        length
    }

    /// Hands the output ids over if there is a batch of them. `place` stands in for an index that has not come.
    #[inline(always)]
    pub(super) fn flush_ids(&mut self, place: u64, listener: &mut dyn Listener) {
        if self.ids.len() >= if self.index.is_some() { ID_BATCH } else { ID_BATCH * 64 } {
            listener.output(Output {
                index: self.index.unwrap_or(place),
                ids: Some(&self.ids),
                ids_follow_text: self.ids_follow_text,
                ..Output::default()
            });
            self.ids.clear();
        }
    }

    /// Hands the choice over, and says whether it had a thought and whether it had an answer.
    pub(super) fn end(&mut self, index: u64, is_thought: bool, listener: &mut dyn Listener) -> (bool, bool) {
        let (thought, answer) = if is_thought { (&self.answer, &self.thought) } else { (&self.thought, &self.answer) };
        let had = (!thought.is_empty(), !answer.is_empty());
        let ids = self.has_ids.then_some(self.ids.as_slice());
        let &Self { text_bytes, ids_follow_text, calls_tool, finishes, .. } = &*self;
        listener.output(Output { index, ids, thought, answer, text_bytes, ids_follow_text, calls_tool, finishes });
        self.clear();
        had
    }
}
