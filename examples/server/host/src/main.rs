mod connections;
mod guest;
mod inference;
mod memory;
mod metrics;
mod openai;
mod pool;
mod reply;
mod routes;
mod tensors;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::guest::Recipe;
use crate::metrics::Metrics;
use crate::pool::Pool;
use crate::routes::Server;

/// Serves a model over HTTP: POST /classify for photos, the Open Inference Protocol under /v2 for tensors, and OpenAI's
/// chat completions under /v1 for a language model.
#[derive(argh::FromArgs)]
struct Args {
    /// the guest, built from examples/server/guest
    #[argh(positional)]
    guest: PathBuf,
    /// a model's file, a SavedModel's folder, or a .litertlm bundle
    #[argh(positional)]
    model: PathBuf,
    /// a list, table, JSON file or map of labels (default: the labels packed in the model)
    #[argh(positional)]
    labels: Option<PathBuf>,
    /// the model's values for black and white, such as -1,1 (default: from its metadata)
    #[argh(option)]
    range: Option<String>,
    /// what clients call the model (default: its file's name, without the extension)
    #[argh(option)]
    name: Option<String>,
    /// the IP address to listen on, such as 0.0.0.0 for all (default: 127.0.0.1)
    #[argh(option, default = "Ipv4Addr::LOCALHOST.into()")]
    address: IpAddr,
    /// the port, or 0 for any free one (default: 8080)
    #[argh(option, default = "8080")]
    port: u16,
    /// a file with the bearer token that clients must send (default: none is needed)
    #[argh(option)]
    token_file: Option<PathBuf>,
    /// how many VMs serve requests (default: one for each core)
    #[argh(option, default = "thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)")]
    workers: NonZero<usize>,
    /// how many threads each of them may use (default: 1)
    #[argh(option, default = "NonZero::<usize>::MIN")]
    threads: NonZero<usize>,
    /// how many requests may wait for a worker before the next gets 503 (default: 256)
    #[argh(option, default = "256")]
    queue: u16,
    /// the size of the largest request body to accept (default: 16 MiB)
    #[argh(option, default = "16 << 20")]
    max_bytes: usize,
    /// how long to take new connections after SIGTERM, while load balancers learn of it (default: 0)
    #[argh(option, default = "0")]
    drain_seconds: u16,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let token = args.token_file.as_deref().map(read_token).transpose()?;
    // SAFETY: no other thread has started.
    unsafe { memory::set_default_limit(&args.model, args.workers) };
    server::load_plugins()?;
    let mut recipe = Recipe::new(&args.guest)?;
    recipe.grant("MODEL", &args.model)?;
    args.labels.iter().try_for_each(|labels| recipe.grant("LABELS", labels))?;
    args.range.iter().for_each(|range| recipe.set("RANGE", range));
    recipe.set("THREADS", args.threads);

    let metrics = Arc::new(Metrics::new());
    let (pool, model, workers) = Pool::start(recipe, args.workers, args.queue.into(), metrics.clone())?;
    let name = args.name.clone().unwrap_or_else(|| args.model.file_stem().unwrap_or_default().display().to_string());
    let server = Server::new(name, model, pool, metrics, token, args.max_bytes);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(server, &args))?;
    // WasmEdge must not be torn down under a worker whose client has left.
    workers.into_iter().for_each(|worker| _ = worker.join());
    Ok(())
}

async fn serve(server: Server, args: &Args) -> Result<()> {
    let (server, mut terminate) = (Arc::new(server), signal(SignalKind::terminate())?);
    let address = SocketAddr::new(args.address, args.port);
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    println!("Listening on http://{}{}", listener.local_addr()?, server.main_path());
    if let Some(reason) = server.model.cannot_classify.as_ref().filter(|_| !server.model.can_chat) {
        eprintln!("/classify is not served: {reason}");
    }
    let drained = async {
        terminate.recv().await;
        server.start_draining();
        tokio::time::sleep(Duration::from_secs(args.drain_seconds.into())).await;
    };
    connections::serve(listener, &server, drained).await
}

fn read_token(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read the token in {}", file.display()))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    let is_usable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(is_usable, "{} must hold one token, in ASCII and without spaces", file.display());
    Ok(token.into())
}
