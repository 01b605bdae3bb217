//! `POST /classify`, with a bound on every size and wait.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use crate::worker::{Answer, Job};

/// Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For a request's headers, and again for its body.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, jobs: Sender<Job>, max_bytes: usize) -> Result<()> {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let slot = Arc::new(slots.clone().acquire_owned().await?);
        let (stream, jobs) = (listener.accept().await?.0, jobs.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| async {
                let answer = classify(request, &jobs, max_bytes, slot.clone()).await;
                Ok::<_, Infallible>(response(answer.unwrap_or_else(refusal)))
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEADER_BYTES);
            // A broken connection concerns its client alone.
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn classify(
    request: Request<Incoming>,
    jobs: &Sender<Job>,
    max_bytes: usize,
    slot: Arc<OwnedSemaphorePermit>,
) -> Result<Answer, (StatusCode, String)> {
    if request.method() != Method::POST || request.uri().path() != "/classify" {
        return Err((StatusCode::NOT_FOUND, "POST a photo to /classify".into()));
    }
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("a photo may have at most {max_bytes} bytes"));
    if request.body().size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let photo = match timeout(PATIENCE, Limited::new(request.into_body(), max_bytes).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(_)) => return Err((StatusCode::BAD_REQUEST, "the request is malformed or cut short".into())),
        Err(_) => return Err((StatusCode::REQUEST_TIMEOUT, "the photo took too long to arrive".into())),
    };
    let (reply, answer) = oneshot::channel();
    // If no worker takes the job, `reply` is dropped and the wait below fails.
    let _ = jobs.send(Job { photo, reply, _slot: slot });
    answer.await.map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "the guest failed".into()))
}

fn refusal((status, reason): (StatusCode, String)) -> Answer {
    Answer { status, json: format!(r#"{{"error":"{reason}"}}"#).into() }
}

fn response(Answer { status, json }: Answer) -> Response<Full<Bytes>> {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
