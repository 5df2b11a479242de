//! Token ids in JSON that is itself inside a JSON string, which is how vLLM 0.16 streams a response's messages.

use crate::dialect::{Node, Schema};
use crate::json::{Kind, Step, Walker};

#[derive(Debug)]
pub(super) struct Embedded {
    walker: Walker<Node>,
    escaped: bool,
    list: Option<Node>,
}

impl Embedded {
    pub(super) fn new(root: Node) -> Self {
        Self { walker: Walker::new(root), escaped: false, list: None }
    }

    /// Reads more of the string. `each` gets a list's node with each of its ids, and then with `None`.
    pub(super) fn read(&mut self, text: &[u8], schema: Schema, each: &mut dyn FnMut(Node, Option<u32>)) {
        // Only quotes and backslashes shape the inner JSON. What other escapes leave behind is inside its strings.
        let unescaped = text.iter().filter(|&&byte| {
            self.escaped = !self.escaped && byte == b'\\';
            !self.escaped
        });
        let json: Vec<u8> = unescaped.copied().collect();
        // An id's step comes while the id itself is the innermost value, so its list is noted as it begins.
        let list = &mut self.list;
        self.walker.walk(
            &json,
            |parent, key, _| schema(parent, key),
            |inside, step, _| match step {
                Step::Begin(Node::TokenId, _) => *list = inside,
                Step::End { node: Node::TokenId, scalar, .. } if let Some(list) = *list => {
                    let id = scalar.and_then(|scalar| u32::try_from(scalar.count()?).ok());
                    each(list, Some(id.unwrap_or(u32::MAX)));
                }
                Step::End { node: list @ (Node::PromptIds | Node::OutputIds), kind: Kind::Array, .. } => {
                    each(list, None)
                }
                _ => {}
            },
        );
    }
}
