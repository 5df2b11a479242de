//! vLLM's reasoning parsers, one row for each way of marking a thought.

/// A marker's text, in pieces that are each one token.
pub(crate) type Marker = &'static [&'static str];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parser {
    pub(crate) names: &'static [&'static str],
    pub(crate) rule: Rule,
    pub(crate) starts: &'static [Marker],
    pub(crate) ends: &'static [Marker],
    /// Tool-call openers, and whatever else ends a thought without being its end marker.
    pub(crate) closers: &'static [Marker],
    pub(crate) switch: Switch,
    /// Whether the output starts inside a thought when neither the prompt nor the switch says.
    pub(crate) starts_open: bool,
    pub(crate) reopens: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Everything before the first end marker.
    UntilEnd,
    /// What is produced while a thought is open.
    Marked,
    /// `Marked`, where a piece may be several tokens that do not depend on their neighbours.
    Sequences,
    /// `Marked`, with these ids for the start and the end instead of the vocabulary's.
    Fixed(&'static [&'static [u32]], &'static [&'static [u32]]),
    /// `Marked`, with whichever markers of the table the vocabulary has.
    Auto,
    /// The markers are ordinary text, whose tokens depend on their neighbours: ids cannot count it.
    Text,
}

/// The request fields that turn thinking on and off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Switch {
    None,
    EnableThinking,
    /// `thinking` or `enable_thinking`.
    Either,
    /// `thinking`, and only without it `enable_thinking`.
    ThinkingFirst,
    /// A `reasoning_effort` other than `no_think`.
    Effort,
    /// `thinking_mode` is `enabled`.
    Mode,
}

const THINK: Parser = Parser {
    names: &[],
    rule: Rule::Marked,
    starts: &[&["<think>"]],
    ends: &[&["</think>"]],
    closers: &[],
    switch: Switch::None,
    starts_open: true,
    reopens: false,
};
const QWEN: Parser = Parser { closers: &[&["<tool_call>"]], switch: Switch::EnableThinking, ..THINK };
const DEEPSEEK: Parser = Parser { rule: Rule::Sequences, switch: Switch::Either, reopens: true, ..THINK };
/// The model opens each thought itself, and may open several.
const BLOCKS: Parser = Parser { starts_open: false, reopens: true, ..THINK };

pub(crate) const HARMONY_START: Marker = &["<|channel|>", "analysis", "<|message|>"];

pub(crate) const AUTO: Parser =
    Parser { names: &["auto", "hf", "beam"], rule: Rule::Auto, starts_open: false, ..THINK };

#[rustfmt::skip]
pub(crate) static PARSERS: &[Parser] = &[
    AUTO,
    Parser { names: &["deepseek_r1", "step5", "ernie45"], ..THINK },
    Parser { names: &["minimax_m2"], rule: Rule::UntilEnd, closers: &[&["<minimax:tool_call>"]], ..THINK },
    Parser { names: &["minimax_m2_append_think", "step3"], rule: Rule::UntilEnd, ..THINK },
    Parser { names: &["qwen3", "mimo", "minicpmv", "nemotron_v3", "granite_thinking_parser"], ..QWEN },
    Parser { names: &["qwen4"], switch: Switch::ThinkingFirst, ..QWEN },
    Parser { names: &["ergo"], starts: &[&["<ctrl1>"]], ends: &[&["<ctrl2>"]], reopens: true, ..THINK },
    Parser { names: &["step3p5"], switch: Switch::None, ..QWEN },
    Parser { names: &["zaya"], closers: &[&["<zyphra_tool_call>"]], ..QWEN },
    Parser { names: &["glm45", "glm47", "ling3"], switch: Switch::Either, reopens: true, ..QWEN },
    Parser { names: &["ripple"], closers: QWEN.closers, ..BLOCKS },
    Parser { names: &["deepseek_v3", "poolside_v1"], switch: Switch::Either, starts_open: false, ..THINK },
    Parser { names: &["holo2"], switch: Switch::Either, ..THINK },
    // The opener's last `>` may merge with what follows, so it is also looked for without it.
    Parser { names: &["deepseek_v4"], closers: &[&["<｜DSML｜tool_calls>"], &["<", "｜DSML｜", "tool_calls"]], ..DEEPSEEK },
    Parser { names: &["deepseek_v41"], closers: &[&["<｜DSML｜ calls>"], &["<", "｜DSML｜", " calls"]], ..DEEPSEEK },
    Parser { names: &["kimi_k2"], closers: &[&["<|tool_calls_section_begin|>"]], switch: Switch::Either, ..THINK },
    Parser { names: &["hy_v3"], switch: Switch::Effort, starts_open: false, ..THINK },
    Parser { names: &["hy_v4"], switch: Switch::Effort, ..THINK },
    Parser {
        names: &["seed_oss"],
        starts: &[&["<seed:think>"]], ends: &[&["</seed:think>"]], closers: &[&["<seed:tool_call>"]],
        ..QWEN
    },
    Parser {
        names: &["k2_horizon"],
        starts: &[&["<ifm|think>"], &["<ifm|think_fast>"], &["<ifm|think_faster>"]],
        ends: &[&["</ifm|think>"], &["</ifm|think_fast>"], &["</ifm|think_faster>"]],
        closers: &[&["<ifm|tool_calls>"]],
        ..THINK
    },
    Parser {
        names: &["kimi_k3"], rule: Rule::Sequences, switch: Switch::ThinkingFirst, reopens: true,
        starts: &[&["<|open|>", "think", "<|sep|>"]], ends: &[&["<|close|>", "think", "<|sep|>"]],
        closers: &[&["<|open|>", "response", "<|sep|>"]],
        ..THINK
    },
    Parser { names: &["minimax_m3"], starts: &[&["<mm:think>"]], ends: &[&["</mm:think>"]], switch: Switch::Mode, ..BLOCKS },
    Parser { names: &["mistral"], starts: &[&["[THINK]"]], ends: &[&["[/THINK]"]], closers: &[&["[TOOL_CALLS]"]], ..BLOCKS },
    Parser { names: &["gemma4"], starts: &[&["<|channel>"]], ends: &[&["<channel|>"]], closers: &[&["<|tool_call>"]], ..BLOCKS },
    Parser {
        names: &["plamo3"], rule: Rule::Sequences, switch: Switch::EnableThinking, reopens: true,
        starts: &[&["<|plamo:begin_", "think", ":plamo|>"]], ends: &[&["<|plamo:end_", "think", ":plamo|>"]],
        closers: &[&["<|plamo:begin_", "tool_requests", ":plamo|>"], &["<|plamo:tag|>"]],
        ..THINK
    },
    Parser {
        names: &["cohere_command3", "cohere_command4"],
        starts: &[&["<|START_THINKING|>"]], ends: &[&["<|END_THINKING|>"]],
        ..BLOCKS
    },
    Parser {
        names: &["inkling"],
        starts: &[&["<|content_thinking|>"]], ends: &[&["<|end_message|>"], &["<|content_model_end_sampling|>"]],
        closers: &[&["<|content_invoke_tool_json|>"], &["<|content_invoke_tool_text|>"]],
        ..BLOCKS
    },
    // The bodies of the analysis channel. A header with a recipient is a tool call, and does not match.
    Parser {
        names: &["openai_gptoss"],
        starts: &[HARMONY_START], ends: &[&["<|end|>"], &["<|return|>"], &["<|call|>"]],
        ..BLOCKS
    },
    Parser {
        names: &["hunyuan_a13b"], starts_open: false,
        rule: Rule::Fixed(
            &[&[14023, 771, 397], &[14023, 771, 1363]],
            &[&[198, 524, 27963, 397, 27, 9399, 397], &[524, 27963, 397, 27, 9399, 397]],
        ),
        ..THINK
    },
    Parser { names: &["olmo3"], rule: Rule::Text, ..THINK },
    Parser {
        names: &["granite"], rule: Rule::Text,
        starts: &[&["Here is my thought process:"], &["Here's my thought process:"]],
        ends: &[&["Here is my response:"], &["Here's my response:"]],
        ..BLOCKS
    },
    Parser {
        names: &["muse", "musespark", "muse_glimmer"], rule: Rule::Text,
        starts: &[&["to=self<|message|>"]], ends: &[&["<|eom|>"]],
        ..BLOCKS
    },
];

/// Every name that `reasoning.parser` accepts: `none`, `auto`, and those that vLLM registers.
pub fn parser_names() -> impl Iterator<Item = &'static str> {
    std::iter::once("none").chain(PARSERS.iter().flat_map(|parser| parser.names).copied())
}

/// The parser of this name. `Ok(None)` is the name `none`; the error says what was probably meant.
pub(crate) fn find(name: &str) -> Result<Option<&'static Parser>, String> {
    let spelled = name.trim().to_ascii_lowercase().replace('-', "_");
    match PARSERS.iter().find(|parser| parser.names.contains(&spelled.as_str())) {
        None if spelled != "none" => Err(unknown(name, &spelled)),
        found => Ok(found),
    }
}

fn unknown(name: &str, spelled: &str) -> String {
    let mut names: Vec<&str> = parser_names().collect();
    let all = names.join(", ");
    let take_nearest = |_| {
        let distance = |known: &str| (!known.contains(spelled), strsim::levenshtein(known, spelled));
        let (place, _) = names.iter().enumerate().min_by_key(|(_, known)| distance(known))?;
        Some(names.remove(place))
    };
    let nearest: Vec<&str> = (0..3).filter_map(take_nearest).collect();
    format!("unknown parser `{name}`; the nearest are {}. Allowed: {all}", nearest.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_the_46_names_of_vllm_0_36_once_each() {
        let names: std::collections::BTreeSet<_> = parser_names().collect();
        assert_eq!((names.len(), parser_names().count()), (46 + 2, 46 + 2));
    }

    #[test]
    fn an_unknown_name_gets_the_nearest() {
        assert!(find("qwen").unwrap_err().contains("the nearest are qwen3,"));
        assert!(find("deepseekr1").unwrap_err().contains("the nearest are deepseek_r1,"));
    }
}
