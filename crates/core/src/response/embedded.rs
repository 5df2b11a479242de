//! Token ids in JSON that is itself inside a JSON string, which is how vLLM 0.16 streams a response's messages.

use crate::dialect::{Node, Schema};
use crate::json::{Kind, Step, Walker};

#[derive(Debug)]
pub(super) struct Embedded {
    walker: Walker<Node>,
    escaped: bool,
}

impl Embedded {
    pub(super) fn new(root: Node) -> Self {
        Self { walker: Walker::new(root), escaped: false }
    }

    /// Reads more of the string. `each` gets a list's node with each of its ids, and then with `None`.
    pub(super) fn read(&mut self, text: &[u8], schema: Schema, each: &mut dyn FnMut(Node, Option<u32>)) {
        // Only quotes and backslashes shape the inner JSON. What other escapes leave behind is inside its strings.
        let unescaped = text.iter().filter(|&&byte| {
            self.escaped = !self.escaped && byte == b'\\';
            !self.escaped
        });
        let json: Vec<u8> = unescaped.copied().collect();
        let mut rest = json.as_slice();
        while !rest.is_empty() {
            let (used, step) = self.walker.next(rest, schema);
            rest = rest.split_at(used).1;
            match (step, self.walker.current()) {
                (Step::Invalid, _) => return,
                (Step::End { node: Node::TokenId, .. }, Some(list)) => {
                    let id = self.walker.scalar().count().and_then(|id| u32::try_from(id).ok());
                    each(list, Some(id.unwrap_or(u32::MAX)));
                }
                (Step::End { node: list @ (Node::PromptIds | Node::OutputIds), kind: Kind::Array, .. }, _) => {
                    each(list, None)
                }
                _ => {}
            }
        }
    }
}
