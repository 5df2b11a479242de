//! Applying a changed settings file, on SIGHUP or when its contents change.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;

use super::proxy::Shared;
use super::settings::{Config, SettingsFile};

/// The contents are compared, because a ConfigMap swaps a link above the file, and a network disk sends no events.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Runs on the control thread for as long as the sidecar does. A request keeps the settings that it began with.
pub(super) async fn run(file: SettingsFile, shared: Arc<Shared>, mut hangup: Signal) {
    let file = Arc::new(file);
    let mut applied = file.contents_at_start.clone();
    let mut last_seen = applied.clone();
    loop {
        let is_signalled = tokio::time::timeout(CHECK_INTERVAL, hangup.recv()).await.is_ok();
        let source = file.clone();
        let contents = spawn_blocking(move || source.contents()).await.unwrap_or_default();
        // A file that is being written is empty or cut short for a moment, which could pass for valid settings.
        let is_settled = std::mem::replace(&mut last_seen, contents.clone()) == contents;
        if is_signalled || (is_settled && contents != applied) {
            applied = contents;
            let (file, shared) = (file.clone(), shared.clone());
            _ = spawn_blocking(move || reload(&file, &shared)).await;
        }
    }
}

fn reload(file: &SettingsFile, shared: &Shared) {
    let outcome = Config::reload(file);
    shared.sinks.metrics.note_reload(outcome.is_ok());
    match outcome {
        Ok((config, ignored)) => {
            apply(shared, config);
            if !ignored.is_empty() {
                tracing::warn!(keys = Vec::from_iter(ignored).join(", "), "these changed settings need a restart");
            }
            tracing::info!("reloaded the settings");
        }
        Err(error) => tracing::error!(error = format!("{error:#}"), "cannot reload the settings; the old ones stay"),
    }
}

/// Hands the new settings to each part that keeps a copy.
fn apply(shared: &Shared, config: Config) {
    shared.sinks.viewers.send_replace(config.viewers);
    shared.discovery.set_settings(&config.accounting);
    shared.sinks.set_settings(config.accounting, config.budgets);
}
