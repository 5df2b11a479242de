//! Notices when an engine refuses a field that we added, so that it costs no further request.

use crate::context::Context;
use crate::dialect::{Addition, Additions};
use crate::learning::{ModelExperience, Verdict};
use crate::response::Response;
use crate::skip::Skip;

/// How servers say that they do not know a field.
const COMPLAINTS: [&str; 9] = [
    "unknown",
    "unrecognized",
    "unrecognised",
    "unsupported",
    "unexpected",
    "not permitted",
    "not allowed",
    "not supported",
    "extra",
];

/// Whether a status can be the refusal of a field.
pub(crate) fn may_refuse_a_field(status: u16) -> bool {
    matches!(status, 400 | 422)
}

/// The additions to blame for an error, should the request succeed without any.
///
/// These are the ones that the error names, or else those beyond OpenAI's API, or else all. If that spares the real
/// cause, the next request is sent twice as well, and finds it.
pub(crate) fn suspects(additions: &Additions, error: &[u8]) -> Additions {
    let error = String::from_utf8_lossy(error);
    let those = |test: &dyn Fn(&Addition) -> bool| {
        Some(additions.iter().copied().filter(|addition| test(addition)).collect::<Additions>())
            .filter(|it| !it.is_empty())
    };
    those(&|addition| error.contains(addition.key))
        .or_else(|| those(&|addition| is_named(addition, &error)))
        .or_else(|| those(&|addition| addition.extension.is_some()))
        .unwrap_or_else(|| additions.clone())
}

/// Notes what a response shows about our fields. `dropped` are the suspects of an earlier try that was refused.
pub(crate) fn judge(context: &Context, dropped: &Additions, response: &Response, experience: &mut ModelExperience) {
    let api = context.dialect.api;
    if response.is_success() {
        // Nothing can be hidden in a response that cannot be decoded.
        let is_undecodable = response.is_unread() && response.observed().skipped() == Some(Skip::EncodedResponse);
        let verdict = if is_undecodable { Verdict::Refused } else { Verdict::Accepted };
        context.plan.additions.iter().for_each(|addition| experience.set_verdict(api, addition.key, verdict));
        dropped.iter().for_each(|addition| experience.set_verdict(api, addition.key, Verdict::Refused));
        return;
    }
    for addition in blamed(context, response) {
        // An error can quote the client's own text. So one error does not undo a field that is known to work.
        let was_accepted = experience.verdict(api, addition.key) == Verdict::Accepted;
        experience.set_verdict(api, addition.key, if was_accepted { Verdict::Untried } else { Verdict::Refused });
    }
}

/// The additions that an error response complains of. It is all the proof that a host which cannot retry ever gets.
pub(crate) fn blamed(context: &Context, response: &Response) -> Additions {
    let error = String::from_utf8_lossy(response.error_text()).to_ascii_lowercase();
    // Such an engine's 400 is about the client's own fields, and may quote the whole request, ours included.
    let is_about_client = response.status == 400 && context.policy.engine.ignores_unknown_fields;
    let complains = may_refuse_a_field(response.status) && COMPLAINTS.iter().any(|word| error.contains(word));
    if is_about_client || !complains {
        return Additions::new();
    }
    suspects(&context.plan.additions, error.as_bytes()).into_iter().filter(|it| is_named(it, &error)).collect()
}

fn is_named(addition: &Addition, error: &str) -> bool {
    error.contains(addition.key) || addition.parent.is_some_and(|(_, key)| error.contains(key))
}
