//! `cargo xtask manifests`: a real Kubernetes API server, on loopback, validates the manifests of `envoy/`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use toktally_testkit::{Process, free_port, workspace_root};

use crate::dist;
use crate::shell::{self, command};
use crate::tools::install;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder with the CustomResourceDefinitions of Istio, Envoy Gateway and the Gateway API [default: check only
    /// envoy/kubernetes]
    definitions: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let found = |folder: PathBuf| folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()));
    let definitions = args.definitions.map(found).transpose()?;
    let server = ApiServer::start()?;
    let mut folders = vec!["envoy/kubernetes"];
    if let Some(definitions) = definitions {
        shell::output(server.kubectl("create --recursive --filename").arg(definitions))?;
        shell::output(&mut server.kubectl("wait --for=condition=Established --timeout=120s crd --all"))?;
        folders.extend(["envoy/istio", "envoy/envoy-gateway"]);
    }
    shell::output(&mut server.kubectl("create namespace llm"))?;
    let validate = "create --dry-run=server --validate=strict --warnings-as-errors --filename";
    for folder in folders {
        for file in dist::files(&workspace_root().join(folder))? {
            shell::run(server.kubectl(validate).arg(&file))?;
            // A definition that takes any field would make the check above worthless.
            let spoiled = server.folder.path().join("spoiled.yaml");
            fs::write(&spoiled, fs::read_to_string(&file)?.replace("\nspec:\n", "\nspec:\n  madeUp: 1\n"))?;
            let complaint = server.kubectl(validate).arg(spoiled).output()?.stderr;
            let is_refused = String::from_utf8_lossy(&complaint).contains("unknown field \"spec.madeUp\"");
            ensure!(is_refused, "the server also takes {} with a made-up field", file.display());
        }
    }
    Ok(())
}

/// kube-apiserver on its own etcd. There are no controllers, so nothing that it stores ever runs.
struct ApiServer {
    _processes: Vec<Process>,
    kubectl: PathBuf,
    port: u16,
    token: String,
    folder: TempDir,
}

impl ApiServer {
    fn start() -> Result<Self> {
        let (folder, token) = (tempfile::tempdir()?, format!("{:032x}", fastrand::u128(..)));
        let tool = |name: &str, args: &str| -> Result<Command> {
            let mut tool = command(install(name)?);
            tool.args(args.split_whitespace()).current_dir(folder.path());
            Ok(tool)
        };
        let [store, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let flags = format!(
            "--data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        let mut etcd = Process::spawn(&mut tool("etcd", &flags)?);
        etcd.wait_for_url(&format!("{store}/health"));

        shell::run(&mut tool("openssl", "ecparam -genkey -name prime256v1 -noout -out signing.key")?)?;
        fs::write(folder.path().join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        let port = free_port();
        let flags = format!(
            "--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
             --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer=toktally --service-account-key-file=signing.key
             --service-account-signing-key-file=signing.key --disable-admission-plugins=ServiceAccount
             --service-cluster-ip-range=10.0.0.0/24"
        );
        let mut api = Process::spawn(&mut tool("kube-apiserver", &flags)?);
        let mut server = Self { _processes: vec![etcd], kubectl: install("kubectl")?, port, token, folder };
        let is_ready = || server.kubectl("get --raw /readyz").output().is_ok_and(|output| output.status.success());
        api.wait_for_port(port);
        api.wait_until("the API server", is_ready);
        server._processes.insert(0, api);
        Ok(server)
    }

    /// It reads no kubeconfig, and so can reach no other cluster.
    fn kubectl(&self, args: &str) -> Command {
        let mut kubectl = command(&self.kubectl);
        kubectl.args([format!("--server=https://127.0.0.1:{}", self.port), format!("--token={}", self.token)]);
        kubectl.args(["--kubeconfig=/dev/null", "--certificate-authority=apiserver.crt", "--cache-dir=cache"]);
        kubectl.args(args.split(' ')).current_dir(self.folder.path());
        kubectl
    }
}
