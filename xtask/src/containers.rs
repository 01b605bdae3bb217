//! crun and Kubernetes, unpacked into the cache and run in namespaces of their own.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::image::Image;
use crate::process::{find, progress, run};
use crate::{build, cache, debian, paths, server};

/// The only suite whose crun has the WasmEdge handler.
const SUITE: &str = "trixie";
const CRUN: &str = "crun libwasmedge0 mount";
const NODE: &str =
    "catatonit containerd containernetworking-plugins coreutils iproute2 nftables openssl python3 wasmedge";
const KUBERNETES: &str = "etcd kubernetes-client=1.34 kubernetes-node=1.34 kubernetes-server=1.34";

/// Why this machine cannot run containers, if it cannot.
pub fn obstacle() -> Option<String> {
    if debian::mirror().is_none() {
        return Some("crun comes from Debian's packages, and this is no Debian machine".into());
    }
    match Command::new("unshare").args(["--mount", "--net", "--pid", "--cgroup", "--fork", "true"]).output() {
        Ok(output) if output.status.success() => {
            // In cgroup v2, and in v1.
            let lists = ["/sys/fs/cgroup/cgroup.procs", "/sys/fs/cgroup/memory/cgroup.procs"];
            let can_join = lists.iter().any(|list| File::options().write(true).open(list).is_ok());
            (!can_join).then(|| "the machine forbids new control groups".into())
        }
        Ok(output) => Some(format!(
            "the machine forbids namespaces, or this user is not root: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )),
        Err(error) => Some(format!("cannot start `unshare`: {error}")),
    }
}

/// crun with its WasmEdge handler, which sees `work` as `/work`.
pub fn crun(work: &Path) -> Result<Command> {
    let root = cache::folder(&format!("crun-{SUITE}"), |root| unpack_root(root, CRUN))?;
    let mut command = enter(&root, work);
    command.arg("crun");
    Ok(command)
}

/// umoci, which also unpacks an image into what crun runs.
pub fn umoci() -> Result<Command> {
    debian::program("umoci").map(Command::new)
}

/// The script that starts a cluster and checks the manifests on it. Its images, results and logs are in `dist/cluster`.
pub fn cluster(model: Option<&Path>, labels: Option<&Path>) -> Result<Command> {
    if let Some(obstacle) = obstacle() {
        bail!("{obstacle}");
    }
    let (root, work) = (node_root()?, paths::root().join("dist/cluster"));
    build::plugin()?;
    build::examples()?;
    server::build()?;
    if work.exists() {
        fs::remove_dir_all(&work)?;
    }
    // Under the names that the manifests use.
    let (model_copy, labels_copy) = (work.join("models/model.tflite"), work.join("models/labels.txt"));
    build::install(model.unwrap_or(&paths::root().join("tests/models/colors.tflite")), &model_copy)?;
    labels.iter().try_for_each(|labels| build::install(labels, &labels_copy))?;
    let files = Vec::from_iter([model_copy.as_path()].into_iter().chain(labels.map(|_| labels_copy.as_path())));

    let mut pause = Image::new(&["/catatonit", "-P"]);
    pause.add("pause", &root.join("usr/bin/catatonit"), "catatonit")?;
    for (name, image) in [
        ("pause", pause),
        ("batch", Image::guest(&paths::examples().join("batch.wasm"), &files)?),
        ("server", Image::server(&model_copy, &files[1..])?),
    ] {
        image.write(&format!("localhost/{name}:1"), &work.join(format!("images/{name}.tar")))?;
    }
    let copied = [paths::root().join("deploy"), paths::plugin(), paths::examples().join("classify.wasm")];
    run(Command::new("cp").arg("--recursive").args(copied).arg(&work))?;
    let mut command = enter(&root, &work);
    command.args(["catatonit", "--", "python3", "-Bu", "/work/deploy/cluster/check.py"]);
    Ok(command)
}

fn enter(root: &Path, work: &Path) -> Command {
    let mut command = Command::new(paths::root().join("deploy/cluster/enter"));
    command.args([root, work]);
    command
}

fn node_root() -> Result<PathBuf> {
    let packages = format!("{CRUN} {NODE}");
    cache::folder(&format!("node-{:.12}", cache::sha256(format!("{packages} {KUBERNETES}").as_bytes())), |root| {
        let micromamba = find("micromamba").context("Kubernetes comes from conda-forge: please install micromamba")?;
        unpack_root(root, &packages)?;
        progress("Installing Kubernetes from conda-forge");
        let mut create = Command::new(micromamba);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"]);
        run(create.arg(root.join("opt/kubernetes")).args(KUBERNETES.split(' ')))
    })
}

/// Unpacks packages, and adds what installing them would have, so that the folder can be a process's root.
fn unpack_root(root: &Path, packages: &str) -> Result<()> {
    progress(format_args!("Unpacking from Debian {SUITE}: {packages}"));
    debian::unpack(SUITE, &Vec::from_iter(packages.split(' ')), root)?;
    for folder in ["dev", "etc", "mnt", "proc", "run", "sys", "tmp", "var", "work"] {
        fs::create_dir_all(root.join(folder))?;
    }
    for folder in ["bin", "lib", "lib64", "sbin"].into_iter().filter(|folder| !root.join(folder).exists()) {
        symlink(Path::new("usr").join(folder), root.join(folder))?;
    }
    let files = [
        ("passwd", "root:x:0:0::/tmp:\n"),
        ("group", "root:x:0:\n"),
        ("hosts", "127.0.0.1 localhost node\n"),
        ("resolv.conf", ""),
    ];
    Ok(files.into_iter().try_for_each(|(name, text)| fs::write(root.join("etc").join(name), text))?)
}
