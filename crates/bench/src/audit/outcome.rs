//! What an audit found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::checks::{CHECKS, Verdict};
use crate::output::count_each;

#[derive(Default, Serialize)]
pub(super) struct Outcome {
    pub(super) model_id: String,
    pub(super) reasoning_parser: String,
    /// Whoever names a parser wants reasoning counts checked.
    #[serde(skip)]
    pub(super) parser_is_named: bool,
    pub(super) token_ids: BTreeMap<String, Vec<u32>>,
    pub(super) interrupted: bool,
    pub(super) responses: usize,
    /// For each check, how many responses it was made on.
    pub(super) checked: BTreeMap<&'static str, usize>,
    pub(super) findings: Vec<Remark>,
    pub(super) refused: Vec<Remark>,
    pub(super) failed: Vec<Remark>,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct Remark {
    pub(super) request_id: String,
    pub(super) case: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) check: Option<&'static str>,
    pub(super) message: String,
}

impl Outcome {
    /// `about` names the response.
    pub(super) fn add(&mut self, about: &Remark, verdict: Verdict) {
        self.responses += 1;
        for check in CHECKS {
            *self.checked.entry(check).or_default() += usize::from(verdict.checked.contains(check));
        }
        let remark = |(check, message)| Remark { check: Some(check), message, ..about.clone() };
        self.findings.extend(verdict.findings.into_iter().map(remark));
    }

    fn times_checked(&self, check: &str) -> usize {
        self.checked.get(check).copied().unwrap_or(0)
    }

    /// Why finding nothing would not be a pass.
    pub(super) fn undecided_reason(&self) -> Option<&'static str> {
        if self.interrupted {
            Some("the audit was interrupted")
        } else if !self.failed.is_empty() {
            Some("some requests failed")
        } else if self.responses == 0 {
            Some("every request was refused")
        } else if self.times_checked("completion_tokens") == 0 {
            Some("no response had token ids; the endpoint must pass return_token_ids on to vLLM")
        } else if self.parser_is_named && self.times_checked("reasoning_tokens") == 0 {
            Some("no reasoning count could be checked; that takes a chat response with a thought and prompt_token_ids")
        } else {
            None
        }
    }

    pub(super) fn text(&self) -> String {
        let finding = |remark: &Remark| format!("{} ({}): {}", remark.request_id, remark.case, remark.message);
        let mut lines: Vec<String> = self.findings.iter().map(finding).collect();
        lines.extend((!self.findings.is_empty()).then(String::new));
        lines.push(format!("{:<18} {:>9} {:>6}", "check", "responses", "wrong"));
        for check in CHECKS {
            lines.push(format!("{check:<18} {:>9} {:>6}", self.times_checked(check), self.wrong(Some(check))));
        }
        lines.push(String::new());
        for (word, remarks) in [("refused", &self.refused), ("failed", &self.failed)] {
            let reasons = count_each(remarks.iter().map(|remark| remark.message.as_str()));
            lines.extend(reasons.iter().map(|(reason, count)| format!("{count} {word}: {reason}")));
        }
        lines.extend(self.notes.iter().cloned());
        lines.push(match (self.wrong(None), self.undecided_reason()) {
            (0, None) => format!("Passed: no contradiction in {} responses.", self.responses),
            (0, Some(reason)) => format!("Not decided: {reason}."),
            (wrong, _) => {
                format!("Failed: {wrong} of {} responses contradict their ids or themselves.", self.responses)
            }
        });
        lines.join("\n") + "\n"
    }

    /// How many responses failed this check, or any.
    fn wrong(&self, check: Option<&str>) -> usize {
        let findings = self.findings.iter().filter(|finding| check.is_none() || finding.check == check);
        count_each(findings.map(|finding| finding.request_id.as_str())).len()
    }
}
