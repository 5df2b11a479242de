//! The true reasoning count, from ids.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toktally_core::{Meter, Prompt, Settings, count_reasoning_tokens};
use toktally_tokenizer::Tokenizer;

use super::evidence::Evidence;
use crate::http::Call;
use crate::session::Session;

#[derive(clap::Args)]
pub(super) struct RuleArgs {
    /// The model's reasoning parser, by vLLM's name for it; or auto, or none
    #[arg(long, value_name = "NAME", default_value = "auto")]
    reasoning_parser: String,
    /// A marker's id, as in '</think>=49153', where there is no /tokenize and no --tokenizer
    #[arg(long, value_name = "MARKER=ID", value_parser = marker)]
    token_id: Vec<(String, Vec<u32>)>,
}

fn marker(text: &str) -> Result<(String, Vec<u32>), String> {
    let (marker, ids) = text.rsplit_once('=').ok_or("expected MARKER=ID")?;
    let ids: Result<_, _> = ids.split(',').map(|id| id.trim().parse()).collect();
    Ok((marker.to_owned(), ids.map_err(|_| "expected a token id, or several with commas between")?))
}

pub(super) struct Rule {
    pub(super) parser: String,
    pub(super) token_ids: BTreeMap<String, Vec<u32>>,
    /// Whether the markers that the parser needs have ids.
    pub(super) counts: bool,
    /// Whoever names a parser expects a count.
    pub(super) named: bool,
}

impl RuleArgs {
    pub(super) fn meter(&self) -> Result<Meter> {
        let token_ids: BTreeMap<_, _> = self.token_id.iter().cloned().collect();
        // A gateway may hide that its engine is vLLM, and only an engine that returns ids can be audited at all.
        let settings =
            json!({"engine": "vllm", "reasoning": {"parser": self.reasoning_parser, "token_ids": token_ids}});
        Ok(Meter::new(Settings::from_json(&settings.to_string())?))
    }

    /// Learns the markers' ids as the sidecar does.
    pub(super) fn learn(&self, mut meter: Meter, session: &Session, tokenizer: Option<&str>) -> Result<Rule> {
        let model = Some(session.model.as_str());
        if let Some(name) = tokenizer {
            let tokenizer = Tokenizer::load(name)?;
            meter = meter.with_tokenizer(None, &|text| tokenizer.encode(text));
        } else {
            let mut discovery = meter.discovery(model);
            while let Some(probe) = discovery.probe() {
                let call = probe.body.map_or_else(|| Call::get(probe.path), |body| Call::post(probe.path, body));
                let (status, body) = session.fetch(&call)?;
                discovery.answer(status.as_u16(), &body);
            }
            meter = meter.with_findings(&discovery.finish());
        }
        let profile = meter.profile(model);
        let named = !["auto", "none"].iter().any(|word| self.reasoning_parser.trim().eq_ignore_ascii_case(word));
        ensure!(
            profile.counts_ids || !named,
            "the ids of {}'s markers are not known; give --tokenizer, or each of them with --token-id",
            self.reasoning_parser
        );
        Ok(Rule { parser: profile.parser, token_ids: profile.token_ids, counts: profile.counts_ids, named })
    }
}

impl Rule {
    /// Summed over choices; `None` where the ids cannot tell.
    pub(super) fn count(&self, request: &Value, evidence: &Evidence) -> Option<u64> {
        if !self.counts || request.get("messages").is_none() || evidence.output_ids.is_empty() {
            return None;
        }
        let switches = &request["chat_template_kwargs"];
        let effort = request["reasoning_effort"].as_str().map(|effort| effort != "none");
        let prompt = Prompt::new(evidence.prompt_ids.get(&0)?)
            .continue_final_message(request["continue_final_message"] == true)
            .thinking(switches["enable_thinking"].as_bool().or(switches["thinking"].as_bool()).or(effort));
        let count = |ids: &Vec<u32>| count_reasoning_tokens(&self.parser, &self.token_ids, &prompt, ids).ok()?;
        let counts: Vec<u64> = evidence.output_ids.values().map(count).collect::<Option<_>>()?;
        // Only a named parser knows how to count a thought that has no opening marker.
        let has_unmarked_thought = !self.named && evidence.shows_thought && counts.contains(&0);
        (!has_unmarked_thought).then(|| counts.iter().sum())
    }
}
