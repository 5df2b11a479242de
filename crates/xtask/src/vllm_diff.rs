//! `cargo xtask vllm-diff`: the routes and reasoning parsers that a vLLM wheel has, and the core does not know.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toktally_core::{Meter, Settings, Start, parser_names};

use crate::{shell, tools};

const UNMETERED_ROUTES: &str = include_str!("../../../tests/vllm/unmetered-routes.txt");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A wheel of vLLM [default: download one from PyPI]
    wheel: Option<PathBuf>,
    /// The version to download [default: the newest]
    #[arg(long, value_name = "VERSION", conflicts_with = "wheel")]
    vllm: Option<String>,
}

/// What `tests/vllm/wheel_names.py` finds.
#[derive(serde::Deserialize)]
struct WheelNames {
    /// Each as `METHOD /path`.
    routes: Vec<String>,
    parsers: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let wheel = args.wheel.map_or_else(|| download(args.vllm.as_deref(), folder.path()), Ok)?;
    let names = WheelNames::read(&std::path::absolute(&wheel)?)?;
    let (file, routes, parsers) = (wheel.file_name().unwrap_or_default(), names.routes.len(), names.parsers.len());
    println!("{} has {routes} routes other than GETs, and {parsers} reasoning parsers.", file.display());
    for name in parser_names().filter(|name| !["auto", "none"].contains(name)) {
        if !names.parsers.iter().any(|theirs| theirs == name) {
            println!("only ours       parser {name}");
        }
    }
    let unknown = names.unknown_to_us();
    unknown.iter().for_each(|name| println!("unknown to us   {name}"));
    let advice = "give each parser a row, and meter each route or list it in tests/vllm/unmetered-routes.txt";
    ensure!(unknown.is_empty(), advice);
    Ok(())
}

fn download(version: Option<&str>, folder: &Path) -> Result<PathBuf> {
    // uv cannot download without installing, but its environment has pip.
    let mut pip = shell::command(tools::install("uv")?.with_file_name("pip"));
    pip.args(["download", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:", "--dest"]);
    shell::run(pip.arg(folder).arg(version.map_or("vllm".into(), |version| format!("vllm=={version}"))))?;
    Ok(folder.read_dir()?.next().context("pip downloaded nothing")??.path())
}

impl WheelNames {
    fn read(wheel: &Path) -> Result<Self> {
        Ok(serde_json::from_str(&shell::output(tools::python_script("tests/vllm/wheel_names.py")?.arg(wheel))?)?)
    }

    fn unknown_to_us(&self) -> Vec<String> {
        let meter = Meter::new(Settings::default());
        let is_known = |route: &str| {
            let (method, path) = route.split_once(' ').unwrap_or_default();
            let exchange = meter.begin(Start::new(Duration::ZERO, Duration::ZERO, 0), method, path, |_| None);
            exchange.is_some() || UNMETERED_ROUTES.lines().any(|it| it == route)
        };
        let routes = self.routes.iter().filter(|route| !is_known(route)).map(|route| format!("route {route}"));
        let parsers = self.parsers.iter().filter(|name| !parser_names().any(|ours| ours == *name));
        routes.chain(parsers.map(|name| format!("parser {name}"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUTER: &str = r#"
@router.post("/v1/completions")
def metered(): ...
@router.post("/tokenize")
def listed(): ...
@router.get("/v1/new-list")
def takes_no_work(): ...
@router.post(
    "/v1/new", dependencies=[])
def new(): ...
router.add_api_route("/v2/new", new, methods=["GET", "PUT"])
"#;

    #[test]
    fn a_wheels_new_routes_and_parsers_are_named() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let read_with = |file: &str, source: &str| {
            let file = folder.path().join("vllm").join(file);
            std::fs::create_dir_all(file.with_file_name(""))?;
            std::fs::write(file, source)?;
            let mut zip = shell::command(tools::install("python")?);
            shell::run(zip.args(["-m", "zipfile", "-c", "vllm.whl", "vllm"]).current_dir(&folder))?;
            WheelNames::read(&folder.path().join("vllm.whl"))
        };
        assert!(read_with("entrypoints/api.py", ROUTER).is_err(), "finding no parser must not pass for agreement");
        let names = read_with("reasoning/__init__.py", r#"_REASONING_PARSERS_TO_REGISTER = {"qwen3": (), "new": ()}"#)?;
        assert_eq!(names.unknown_to_us(), ["route POST /v1/new", "route PUT /v2/new", "parser new"]);
        Ok(())
    }
}
