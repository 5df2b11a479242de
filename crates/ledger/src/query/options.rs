//! Selections and reports as people ask for them. The doc comments are the commands' help.

use clap::builder::BoolishValueParser;
use jiff::tz::TimeZone;
use toktally_core::Settings;

use super::calendar::{Time, time_zone};
use super::figures::Sort;
use super::groups::{Grouping, Search};
use super::key::Key;
use super::selection::{NO_NAME, Selection};
use super::split::Bill;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Which records (repeat a filter for any of several values; \"(none)\" is no value)")]
pub struct SelectionOptions {
    /// From this time on: 24h, 7d, 2026-01, 2026-01-31 or 2026-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// The zone of days, months and times without an offset [default: the setting time_zone, or UTC]
    #[arg(long, value_name = "NAME", value_parser = time_zone)]
    time_zone: Option<TimeZone>,
    /// Only this model
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Only this model, as the responses name it
    #[arg(long, value_name = "NAME")]
    served_model: Vec<String>,
    /// Only this tenant
    #[arg(long, value_name = "NAME")]
    tenant: Vec<String>,
    /// Only this person
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// Only this conversation
    #[arg(long, value_name = "ID")]
    session: Vec<String>,
    /// Only this client program
    #[arg(long, value_name = "NAME")]
    client: Vec<String>,
    /// Only this deployment
    #[arg(long, value_name = "NAME")]
    instance: Vec<String>,
    /// Only this API, such as chat or embeddings
    #[arg(long, value_name = "NAME")]
    api: Vec<String>,
    /// Only completed, aborted or failed requests
    #[arg(long, value_name = "WORD")]
    outcome: Vec<String>,
    /// Only answers that ended so, such as stop or length
    #[arg(long, value_name = "WORD")]
    finish_reason: Vec<String>,
    /// Only answers that ended inside a thought
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    cut_in_thought: Option<bool>,
    /// Only requests whose token counts come from there: engine, token_ids, estimate or none
    #[arg(long, value_name = "WORD")]
    usage_source: Vec<String>,
    /// Only requests whose cached count comes from there: engine, model or none
    #[arg(long, value_name = "WORD")]
    cached_source: Vec<String>,
    /// Only requests whose reasoning count comes from there: token_ids, engine, tokenizer or none
    #[arg(long, value_name = "WORD")]
    reasoning_source: Vec<String>,
    /// Only requests whose times come from there: engine, proxy or none
    #[arg(long, value_name = "WORD")]
    timing_source: Vec<String>,
    /// Only requests with this tag
    #[arg(long, value_name = "KEY=VALUE", value_parser = |text: &str| key_and_value(text, "tag:"))]
    tag: Vec<(Key, String)>,
    /// Only this id: ours, the request's, the response's or the trace's
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// Leave these out, as in client=toktally-bench or tag:stage=test
    #[arg(long, value_name = "KEY=VALUE", value_parser = |text: &str| key_and_value(text, ""))]
    exclude: Vec<(Key, String)>,
}

impl SelectionOptions {
    pub(crate) fn names_a_user(&self) -> bool {
        !self.user.is_empty() || self.exclude.iter().any(|(key, _)| *key == Key::Field("user"))
    }

    /// The error is for the person who gave the options.
    pub fn selection(self, settings: &Settings) -> Result<Selection, String> {
        let zone = self.time_zone.map_or_else(|| time_zone(settings.pricing().time_zone()), Ok)?;
        let [since, until] = [self.since, self.until].map(|time| Some(time?.in_zone(&zone)));
        let id = self.id.map(|id| id.trim().to_owned());
        let mut selection = Selection { since, until, zone, filters: Vec::new(), id };
        let fields = [
            ("model", self.model),
            ("served_model", self.served_model),
            ("tenant", self.tenant),
            ("user", self.user),
            ("session", self.session),
            ("client", self.client),
            ("instance", self.instance),
            ("api", self.api),
            ("outcome", self.outcome),
            ("finish_reason", self.finish_reason),
            ("usage_source", self.usage_source),
            ("cached_source", self.cached_source),
            ("reasoning_source", self.reasoning_source),
            ("timing_source", self.timing_source),
            ("cut_in_thought", self.cut_in_thought.iter().map(bool::to_string).collect()),
        ];
        let fields = fields
            .into_iter()
            .flat_map(|(name, values)| values.into_iter().map(move |value| (Key::Field(name), value)));
        let included = fields.chain(self.tag).map(|filter| (filter, false));
        for ((key, value), excludes) in included.chain(self.exclude.into_iter().map(|filter| (filter, true))) {
            // A person may be asked for by their name, or by the pseudonym that a report shows.
            if key == Key::Field("user")
                && value != NO_NAME
                && let Some(recorded) = settings.recorded_user(&value)
            {
                selection.add_typed(key.clone(), &recorded, excludes)?;
            }
            selection.add_typed(key, &value, excludes)?;
        }
        selection.checked()
    }
}

fn key_and_value(text: &str, prefix: &str) -> Result<(Key, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected a key, an equals sign and a value")?;
    Ok((format!("{prefix}{key}").parse()?, value.to_owned()))
}

#[derive(Clone, clap::Args)]
pub struct RowOptions {
    /// One row for each of these, separated by commas: model, served_model, tenant, user, session, client, instance,
    /// api, outcome, finish_reason, cut_in_thought, usage_source, cached_source, reasoning_source, timing_source,
    /// tag:KEY, hour, day, week, month
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_value = "model")]
    by: Vec<Key>,
    /// The order of the rows: name, or with the largest first, cost, tokens or any figure of the CSV
    /// [default: name; with --top, cost, or tokens without prices]
    #[arg(long, value_name = "FIGURE")]
    sort: Option<Sort>,
    /// Turn the order round
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    reverse: Option<bool>,
    /// Only the first N rows, and one for all the others
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Only the rows whose name has this text, in any letter case, and one for all the others
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

#[derive(Clone, clap::Args)]
pub struct ReportOptions {
    #[command(flatten)]
    pub(super) rows: RowOptions,
    /// Divide this fixed bill over the rows by their cost, or by their tokens if nothing is priced
    #[arg(long, value_name = "AMOUNT")]
    pub(super) split: Option<Bill>,
}

impl RowOptions {
    pub(crate) fn grouping(&self, has_prices: bool) -> Grouping {
        let keys = Key::distinct(&self.by);
        let sort = self.sort.unwrap_or(match self.top {
            None => Sort::Name,
            Some(_) if has_prices => Sort::Cost,
            Some(_) => Sort::Tokens,
        });
        let search = self.search.as_ref().map(|text| Search::Containing(text.trim().to_lowercase()));
        Grouping { keys, sort, reverse: self.reverse == Some(true), top: self.top.map(|top| top as usize), search }
    }
}
