//! A JSON request. It streams through, and is held only from the first member that we may have to change.

use std::sync::Arc;

use super::pieces;
use crate::Settings;
use crate::dialect::{Addition, Decide, Dialect, Field, Flag, RequestFields, Value};
use crate::identity::{BodyPaths, MAX_ESCAPED_LABEL_BYTES, PathId};
use crate::json::{Edits, Kind, Scalar, Span, Step, Walker, extend_within, unescape};
use crate::prefix::PromptRelay;
use crate::skip::Skip;

/// The scanner keeps only the start of a long number, whose exponent could still make it 0 or 1.
const MAX_NUMBER_BYTES: u64 = 64;

#[derive(Debug)]
pub(crate) struct JsonBody {
    dialect: &'static Dialect,
    settings: Arc<Settings>,
    /// `None` while it walks, since its steps need the rest of this body.
    walker: Option<Walker<Role>>,
    fields: RequestFields,
    state: State,
    /// Bytes read so far.
    position: u64,
    /// Where each open field starts.
    starts: Vec<u64>,
    /// The start of the string that is being read.
    text: Vec<u8>,
    /// The bytes from the first member that an addition may change, once that member has come.
    held: Option<Vec<u8>>,
    may_restream: bool,
}

/// What a value is to the dialect, and to the settings that take names from the body.
#[derive(Clone, Copy, Debug)]
struct Role {
    field: Field,
    path: Option<PathId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Reading,
    Complete,
    Invalid,
}

impl JsonBody {
    pub(super) fn new(dialect: &'static Dialect, may_restream: bool, settings: Arc<Settings>) -> Self {
        Self {
            dialect,
            settings,
            walker: Some(Walker::new(Role { field: Field::Root, path: Some(BodyPaths::ROOT) })),
            fields: RequestFields::default(),
            state: State::Reading,
            position: 0,
            starts: Vec::new(),
            text: Vec::new(),
            held: None,
            may_restream,
        }
    }

    pub(super) fn feed(&mut self, mut input: &[u8], out: &mut Vec<u8>, decide: Decide<'_>) {
        if let Some(mut walker) = self.walker.take_if(|_| self.state == State::Reading) {
            let (schema, settings) = (self.dialect.in_request, self.settings.clone());
            let paths = &settings.attribution.body_paths;
            let child = |parent: Role, key: &[u8], kind| {
                let (field, path) = (schema(parent.field, key), parent.path.and_then(|path| paths.child(path, key)));
                let role = field.or(path.map(|_| Field::Other)).map(|field| Role { field, path });
                // A null in the place of media is passed over, so that the prompt hashes as it would without it.
                role.filter(|role| (role.field, kind) != (Field::Media, Kind::Scalar))
            };
            let used = walker.walk(input, child, |inside, step, bytes| self.step(inside, step, bytes, out, decide));
            (self.walker, input) = (Some(walker), input.split_at(used).1);
        }
        out.extend_from_slice(input);
    }

    /// `bytes` led up to `step`, and were read inside the value `inside`.
    fn step(&mut self, inside: Option<Role>, step: Step<Role>, bytes: &[u8], out: &mut Vec<u8>, decide: Decide<'_>) {
        if self.state != State::Reading {
            return out.extend_from_slice(bytes);
        }
        let inside = inside.map(|role| role.field);
        self.position += bytes.len() as u64;
        if matches!(inside, Some(Field::Tools | Field::Tool | Field::ToolPart)) {
            self.fields.prompt.tools.add(bytes);
        }
        if !self.fields.relay.is_empty() {
            pieces::relay(inside, step.map(|role| role.field), bytes, &mut self.fields.relay);
        }
        if let Step::End { node: Role { field: Field::Root, .. }, empty, .. } = step {
            let (members, brace) = bytes.split_at(bytes.len().saturating_sub(1));
            self.pass(members, out);
            self.close(brace, Span { start: 0, end: self.position, empty }, out, decide);
        } else {
            self.pass(bytes, out);
            self.take(step, bytes, out);
        }
    }

    pub(super) fn end(&mut self, out: &mut Vec<u8>) {
        if self.state == State::Reading {
            self.give_up(out);
        }
    }

    pub(super) fn relay(&mut self) -> &mut PromptRelay {
        &mut self.fields.relay
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.state == State::Invalid
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn release(&mut self, reason: Skip, out: &mut Vec<u8>) {
        if let Some(held) = self.held.take() {
            out.extend_from_slice(&held);
            self.fields.spilled = Some(reason);
        }
    }

    fn pass(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        if self.held_bytes().saturating_add(bytes.len()) > self.settings.limits.held_bytes_per_request {
            self.release(Skip::TooLarge, out);
        }
        self.held.as_mut().unwrap_or(out).extend_from_slice(bytes);
    }

    fn give_up(&mut self, out: &mut Vec<u8>) {
        self.state = State::Invalid;
        self.release(Skip::UnreadableRequest, out);
    }

    fn take(&mut self, step: Step<Role>, bytes: &[u8], out: &mut Vec<u8>) {
        match step {
            Step::More => {}
            Step::Invalid | Step::Begin(Role { field: Field::Root, .. }, Kind::Array | Kind::String | Kind::Scalar) => {
                self.give_up(out)
            }
            Step::Begin(role, kind) => self.begin_value(role.field, kind),
            Step::Text(role, length) => {
                let text = bytes.split_at(bytes.len().saturating_sub(length)).1;
                if !role.field.is_prompt() {
                    extend_within(&mut self.text, text, MAX_ESCAPED_LABEL_BYTES);
                } else if role.field.is_text() {
                    self.fields.prompt.text.add(text);
                }
            }
            Step::End { node: role, .. } if role.field.is_measured_only() => {}
            Step::End { node: role, kind, empty, scalar } => self.end_value(role, kind, empty, scalar),
        }
    }

    fn begin_value(&mut self, field: Field, kind: Kind) {
        let RequestFields { prompt, listed_prompts, listed_embeds, .. } = &mut self.fields;
        prompt.text.begin();
        match (field, kind) {
            (Field::Prompt, _) => *listed_prompts = 0,
            (Field::Embeds, _) => *listed_embeds = 0,
            (Field::PromptPart | Field::TokenId, Kind::Scalar) => prompt.token_ids += 1,
            (Field::PromptPart, _) => *listed_prompts += 1,
            (Field::EmbedsPart, _) => *listed_embeds += 1,
            (_, Kind::Scalar) => {}
            (Field::Message | Field::System, _) | (Field::Messages, Kind::String) => prompt.messages += 1,
            (Field::Media, _) => prompt.media += 1,
            _ => {}
        }
        if field.is_measured_only() {
            return;
        }
        self.fields.forget(field);
        self.starts.push(self.position);
        self.text.clear();
        let may_change = self.dialect.additions.iter().any(|addition| addition.top_field() == field);
        if may_change || (field == Field::Stream && self.may_restream) {
            self.held.get_or_insert_default();
        }
    }

    fn end_value(&mut self, Role { field, path }: Role, kind: Kind, empty: bool, scalar: Option<Scalar>) {
        let span = Span { start: self.starts.pop().unwrap_or(0), end: self.position, empty };
        let value = match kind {
            Kind::Scalar if span.end - span.start > MAX_NUMBER_BYTES => Value::Scalar(Scalar::Number(f64::NAN)),
            Kind::Scalar => Value::Scalar(scalar.unwrap_or_default()),
            Kind::String => Value::Text(unescape(&self.text)),
            Kind::Object | Kind::Array => Value::Container(kind),
        };
        if let Some(path) = path {
            let name = match &value {
                Value::Text(text) => text.clone(),
                Value::Scalar(Scalar::Number(number)) if number.fract() == 0.0 => (*number as i64).to_string(),
                Value::Scalar(_) | Value::Container(_) => String::new(),
            };
            self.fields.names.set(&self.settings.attribution.body_paths, path, name);
        }
        // An empty list of tools is no tools.
        if field == Field::Tools && (empty || kind == Kind::Scalar) {
            self.fields.prompt.tools = Default::default();
        }
        self.fields.set(field, value, span);
    }

    fn close(&mut self, brace: &[u8], root: Span, out: &mut Vec<u8>, decide: Decide<'_>) {
        self.state = State::Complete;
        let mut held = self.held.take().unwrap_or_default();
        held.extend_from_slice(brace);
        let offset = self.position - held.len() as u64;
        let mut fields = std::mem::take(&mut self.fields);
        let additions = decide(&mut fields);
        edits(&fields, &additions, root, offset).apply(&held, offset, out);
    }
}

/// The edits that make the additions. A member that starts before `offset` has been forwarded, and is overridden by
/// repeating its key.
fn edits(fields: &RequestFields, additions: &[&Addition], root: Span, offset: u64) -> Edits {
    let mut edits = Edits::default();
    let held = |field| fields.span(field).filter(|span| span.start >= offset);
    for siblings in additions.chunk_by(|one, next| one.parent == next.parent) {
        let parent = siblings.first().and_then(|addition| addition.parent);
        let object = parent.map_or(Some(root), |(field, _)| held(field).filter(|_| fields.flag(field) != Flag::Null));
        if let Some(object) = object {
            for addition in siblings {
                edits.set_raw(object, addition.key, held(addition.field), addition.value.as_bytes());
            }
        } else if let Some((field, key)) = parent {
            let members = siblings.iter().flat_map(|addition| [",\"", addition.key, "\":", addition.value]);
            let object: String = ["{\""].into_iter().chain(members.skip(1)).chain(["}"]).collect();
            edits.set_raw(root, key, held(field), object.as_bytes());
        }
    }
    edits
}
