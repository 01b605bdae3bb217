mod http;
mod worker;

use std::net::Ipv4Addr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use wasmedge_sdk::Module;

use crate::worker::Pool;

/// Classifies the photos that are sent to POST /classify, on 127.0.0.1.
#[derive(argh::FromArgs)]
struct Args {
    /// the guest, built from examples/server/guest
    #[argh(positional)]
    guest: PathBuf,
    /// a .tflite or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// a list, table, JSON file or map of labels (default: the labels packed in the model)
    #[argh(positional)]
    labels: Option<PathBuf>,
    /// the model's values for black and white, such as -1,1 (default: from its metadata)
    #[argh(option)]
    range: Option<String>,
    /// the port, or 0 for any free one (default: 8080)
    #[argh(option, default = "8080")]
    port: u16,
    /// how many VMs serve requests (default: one for each core)
    #[argh(option, default = "thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)")]
    workers: NonZero<usize>,
    /// the size of the largest photo to accept (default: 16 MiB)
    #[argh(option, default = "16 << 20")]
    max_bytes: usize,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    server::load_plugins()?;
    let guest =
        Module::from_file(None, &args.guest).with_context(|| format!("cannot load {}", args.guest.display()))?;
    let (jobs, queue) = mpsc::channel();
    let variables = Vec::from_iter(args.range.map(|range| format!("RANGE={range}")));
    let mut pool = Pool { guest, variables, folders: Vec::new(), jobs: queue.into() };
    grant(&mut pool, "MODEL", &args.model)?;
    if let Some(labels) = &args.labels {
        grant(&mut pool, "LABELS", labels)?;
    }
    let pool = Arc::new(pool);
    for _ in 0..args.workers.get() {
        pool.add_worker()?;
    }

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {}", args.port))?;
        println!("Listening on http://{}/classify", listener.local_addr()?);
        http::serve(listener, jobs, args.max_bytes).await
    })
}

/// Lets the guest read the folder of `file`, and gives it the file's path in `variable`.
fn grant(pool: &mut Pool, variable: &str, file: &Path) -> Result<()> {
    let file = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
    let (folder, name) = file.parent().zip(file.file_name()).context("the root folder is no file")?;
    pool.folders.push(format!("/{variable}:{}:readonly", folder.display()));
    pool.variables.push(format!("{variable}=/{variable}/{}", name.display()));
    Ok(())
}
