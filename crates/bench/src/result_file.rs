//! Naming, labelling and saving the JSON result of `bench serve`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::flags;
use crate::output::note;

/// The keys that only describe a run. As in vLLM, `--metadata` may replace these, and no figure.
const DESCRIPTIVE_KEYS: [&str; 6] = ["date", "backend", "label", "model_id", "tokenizer_id", "num_prompts"];

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct ResultArgs {
    /// Write the JSON result to a file
    #[arg(long)]
    save_result: bool,
    /// Add the JSON result to its file as a new line, and keep what is there; implies --save-result
    #[arg(long)]
    append_result: bool,
    /// The folder of the saved result; implies --save-result
    #[arg(long, value_name = "DIR")]
    result_dir: Option<PathBuf>,
    /// The name of the saved result; implies --save-result [default: <label>-<rate>qps-<model>-<date>.json]
    #[arg(long, value_name = "FILE")]
    result_filename: Option<PathBuf>,
    /// The result's `label`, and the start of its file's name in place of the back end
    #[arg(long)]
    label: Option<String>,
    /// Texts to add to the JSON result, such as version=0.3 tp=2
    #[arg(long, value_name = "KEY=VALUE", num_args = 0.., value_parser = flags::key_value)]
    metadata: Vec<(String, String)>,
}

impl ResultArgs {
    /// Where the result is to be saved, if anywhere. `load` is the part of the usual name that says how hard the run was.
    pub(crate) fn file(&self, backend: &str, load: &str, model: &str, date: &str) -> Option<PathBuf> {
        let usual_name = || {
            let safe = |text: &str, kept: &str| -> String {
                text.chars().take(100).map(|c| if c.is_alphanumeric() || kept.contains(c) { c } else { '-' }).collect()
            };
            let label = safe(self.label.as_deref().filter(|label| !label.is_empty()).unwrap_or(backend), "._=+");
            let model = safe(model.trim_end_matches('/').rsplit('/').next().unwrap_or_default(), ".");
            format!("{label}-{load}-{model}-{date}.json").into()
        };
        (self.save_result || self.append_result || self.result_dir.is_some() || self.result_filename.is_some()).then(
            || {
                self.result_dir
                    .clone()
                    .unwrap_or_default()
                    .join(self.result_filename.clone().unwrap_or_else(usual_name))
            },
        )
    }

    /// Adds the label and the metadata to a result that is otherwise complete.
    pub(crate) fn describe(&self, result: &mut Value) {
        result["label"] = self.label.clone().into();
        let is_free = |key: &str| result.get(key).is_none() || DESCRIPTIVE_KEYS.contains(&key);
        let (free, taken): (Vec<_>, Vec<_>) = self.metadata.iter().partition(|(key, _)| is_free(key));
        for (key, value) in free {
            result[key] = value.as_str().into();
        }
        for (key, _) in taken {
            note(&format!("--metadata {key} is left out: the result has a figure of that name"));
        }
    }

    pub(crate) fn save(&self, file: &Path, result: &Value) -> Result<()> {
        if !self.append_result {
            return save(file, &format!("{result}\n"));
        }
        let append = || {
            let mut opened = File::options().append(true).create(true).open(file)?;
            // vLLM ends its file without a line feed.
            let is_mid_line = file.is_file() && std::fs::read(file)?.last().is_some_and(|byte| *byte != b'\n');
            opened.write_all(format!("{}{result}\n", if is_mid_line { "\n" } else { "" }).as_bytes())
        };
        append().with_context(|| format!("cannot write {}", file.display()))?;
        note(&format!("Added a line to {}", file.display()));
        Ok(())
    }
}

/// Finds out before a long run, not after it, that a file cannot be written. It leaves an older file as it is.
pub(crate) fn prepare_to_write(file: &Path) -> Result<()> {
    let check = || {
        ensure!(!file.is_dir(), "it is a folder");
        std::fs::create_dir_all(file.with_file_name(""))?;
        let existed = file.symlink_metadata().is_ok();
        File::options().append(true).create(true).open(file)?;
        if !existed {
            std::fs::remove_file(file)?;
        }
        Ok(())
    };
    check().with_context(|| format!("cannot write {}", file.display()))
}

pub(crate) fn save(file: &Path, content: &str) -> Result<()> {
    std::fs::write(file, content).with_context(|| format!("cannot write {}", file.display()))?;
    note(&format!("Wrote {}", file.display()));
    Ok(())
}
