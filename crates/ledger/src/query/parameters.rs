//! The commands' options as the parameters of a URL.

use crate::text::plain_key;

/// Reads options from a URL's query string, without the `?`: `by=user&finish_reason=length` is `--by user
/// --finish-reason length`. An empty value, as a form sends it, is no value. An unknown name is an error.
pub fn parse_query<Options: clap::Args>(query: &str) -> Result<Options, String> {
    let command = Options::augment_args(clap::Command::new("query")).no_binary_name(true).disable_help_flag(true);
    let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty());
    let words = pairs.map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
    command.try_get_matches_from(words).and_then(|matches| Options::from_arg_matches(&matches)).map_err(|error| {
        // The first paragraph names the cause, and the rest is about a command line.
        error.to_string().split("\n\n").next().unwrap_or_default().trim().trim_start_matches("error: ").to_owned()
    })
}

/// Each option under its name in a URL.
pub(crate) fn parameters<Options: clap::Args>() -> Vec<(String, clap::Arg)> {
    let command = Options::augment_args(clap::Command::new("query"));
    command.get_arguments().filter_map(|arg| Some((plain_key(arg.get_long()?), arg.clone()))).collect()
}

/// [`parse_query`] for a request to `path`. The errors name parameters, where those of a command would name flags.
pub(crate) fn parse_parameters<Options: clap::Args>(path: &str, query: &str) -> Result<Options, String> {
    let names: Vec<String> = parameters::<Options>().into_iter().map(|(name, _)| name).collect();
    let mut given = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    if let Some(unknown) = given.find(|name| !names.contains(&name.replace('-', "_"))) {
        return Err(format!("unknown parameter {unknown:?}; {path} takes {}", names.join(", ")));
    }
    parse_query(query).map_err(|error| {
        let rename = |error: String, name: &String| {
            error.replace(&format!("'--{}", name.replace('_', "-")), &format!("'{name}"))
        };
        names.iter().fold(error, rename)
    })
}
