//! `cargo install --git`, from a snapshot of the working tree.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use toktally_testkit::workspace_root;

use crate::shell::{self, cargo, command};

/// An installation under way. It builds every dependency anew, so it has the lowest priority and takes the CPU time that
/// other checks leave idle.
pub(crate) struct CargoInstall {
    build: Child,
    root: TempDir,
}

impl CargoInstall {
    pub(crate) fn start() -> Result<Self> {
        let root = tempfile::tempdir()?;
        // Unoptimised, to save minutes. In our own target folder, Cargo would take the checkout's build for this one.
        let cargo = cargo("install --quiet --locked --debug toktally --git");
        let mut install = command("nice");
        install.args(["-n", "19"]).arg(cargo.get_program()).args(cargo.get_args());
        install.arg(format!("file://{}", snapshot()?.display())).arg("--root").arg(root.path());
        install.arg("--target-dir").arg(root.path().join("target")).current_dir(root.path());
        Ok(Self { build: install.stderr(Stdio::piped()).spawn().context("cannot start `nice`")?, root })
    }

    /// Waits for the build, and has what it installed do the main job.
    pub(crate) fn check(self) -> Result<()> {
        let built = self.build.wait_with_output()?;
        let errors = String::from_utf8_lossy(&built.stderr);
        ensure!(built.status.success(), "`cargo install` failed ({}):\n{errors}", built.status);
        super::installed_binary(self.root.path())
    }
}

/// A new Git repository with the working tree in one commit, so that uncommitted work is checked too.
fn snapshot() -> Result<PathBuf> {
    let repository = shell::target_folder().join("install-source.git");
    if repository.exists() {
        fs::remove_dir_all(&repository)?;
    }
    let git = |args: &str| {
        let mut git = command("git");
        // Nothing of the user's, such as hooks or signing. With a fixed date, Cargo keeps one checkout of a tree.
        git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]).env_remove("GIT_INDEX_FILE");
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2000-01-01T00:00:00Z")));
        git.args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost", "--git-dir"]).arg(&repository);
        git.args(args.split_whitespace());
        git
    };
    shell::run(&mut git("init --quiet --bare --initial-branch=main"))?;
    for step in ["add --all", "commit --quiet --message=snapshot"] {
        shell::run(git(step).env("GIT_WORK_TREE", workspace_root()))?;
    }
    Ok(repository)
}
