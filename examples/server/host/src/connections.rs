//! Accepting connections and ending them, with a bound on their number and on every wait.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::select;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;

use crate::routes::Server;

const MAX_CONNECTIONS: u64 = 4096;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For a request's headers, again for its body, and for a client that takes nothing of its response.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// For bytes that may be on their way already when a connection is to end.
const GRACE: Duration = Duration::from_secs(1);

/// Accepts connections until `stop`, and returns when the last of them has ended.
pub async fn serve(listener: TcpListener, server: &Arc<Server>, stop: impl Future<Output = ()>) -> Result<()> {
    // The other half of the descriptors is left to the guests.
    let max_connections = rlimit::increase_nofile_limit(2 * MAX_CONNECTIONS)?.min(2 * MAX_CONNECTIONS) / 2;
    // Each connection holds a receiver, and ends after its current request when something is sent.
    let hang_up = watch::Sender::new(());
    let start = |stream| tokio::spawn(converse(stream, server.clone(), hang_up.subscribe()));
    let accept = async {
        loop {
            if hang_up.receiver_count() as u64 >= max_connections {
                // Idle connections must not keep new clients out.
                hang_up.send_replace(());
            } else if let Ok((stream, _)) = listener.accept().await {
                start(stream);
                continue;
            }
            sleep(GRACE / 20).await;
        }
    };
    select! {
        () = stop => {}
        () = accept => {}
    }
    // To their clients, the connections in the kernel's queue are accepted already.
    for stream in listener.into_std()?.incoming().map_while(Result::ok).take(MAX_CONNECTIONS as usize) {
        stream.set_nonblocking(true)?;
        start(TcpStream::from_std(stream)?);
    }
    hang_up.send_replace(());
    hang_up.closed().await;
    Ok(())
}

/// A broken connection concerns its client alone, so errors are dropped.
async fn converse(mut stream: TcpStream, server: Arc<Server>, mut hang_up: watch::Receiver<()>) {
    server.metrics.connections.inc();
    let _ = stream.set_nodelay(true);
    {
        let mut timed = TimeoutStream::new(&mut stream);
        timed.set_write_timeout(Some(PATIENCE));
        let service = service_fn(|request| async { Ok::<_, Infallible>(server.answer(request).await) });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEADER_BYTES);
        let mut connection = pin!(http.serve_connection(TokioIo::new(Box::pin(timed)), service));
        let told = async {
            let _ = hang_up.changed().await;
            sleep(GRACE).await;
        };
        select! {
            _ = &mut connection => {}
            () = told => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    let _ = timeout(PATIENCE, linger(stream)).await;
    server.metrics.connections.dec();
}

/// Closing a socket with unread bytes resets it, and a client that is still sending would never see its refusal.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let mut discarded = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(GRACE, stream.read(&mut discarded)).await {}
}
