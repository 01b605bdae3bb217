//! Which request goes where, and what it must pass on the way: the token, and the bounds on its body.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use constant_time_eq::constant_time_eq;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_ENCODING, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;
use server_messages::Description;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::connections::PATIENCE;
use crate::metrics::Metrics;
use crate::pool::Pool;
use crate::reply::{Failure, JSON, Response, fail, json, whole};
use crate::{inference, openai};

pub type Request = hyper::Request<Incoming>;

/// What the bodies of all requests may take together, unless that is less than four of the largest.
const MAX_BUFFERED_BYTES: usize = 128 << 20;

pub struct Server {
    pub name: String,
    pub model: Arc<Description>,
    pub pool: Pool,
    pub metrics: Arc<Metrics>,
    pub started: SystemTime,
    pub max_bytes: usize,
    token: Option<String>,
    buffered: Arc<Semaphore>,
    is_draining: AtomicBool,
}

/// A request's body, and its share of [`MAX_BUFFERED_BYTES`].
pub struct Body {
    bytes: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl Body {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

enum Route<'a> {
    Live,
    Ready,
    Metrics,
    Classify,
    ServerMetadata,
    ModelReady(&'a str),
    ModelMetadata(&'a str),
    Infer(&'a str),
    Models,
    Model(&'a str),
    Chat,
    Unknown,
}

impl<'a> Route<'a> {
    fn of(method: &Method, path: &[&'a str]) -> Self {
        match (method.as_str(), path) {
            ("POST", ["classify"]) => Self::Classify,
            ("GET", ["metrics"]) => Self::Metrics,
            ("GET", ["v2", "health", "live"]) => Self::Live,
            ("GET", ["v2", "health", "ready"]) => Self::Ready,
            ("GET", ["v2"] | ["v2", ""]) => Self::ServerMetadata,
            (method, ["v2", "models", name, "versions", "1", rest @ ..] | ["v2", "models", name, rest @ ..]) => {
                match (method, rest) {
                    ("GET", []) => Self::ModelMetadata(name),
                    ("GET", ["ready"]) => Self::ModelReady(name),
                    ("POST", ["infer"]) => Self::Infer(name),
                    _ => Self::Unknown,
                }
            }
            ("GET", ["v1", "models"]) => Self::Models,
            ("GET", ["v1", "models", name]) => Self::Model(name),
            ("POST", ["v1", "chat", "completions"]) => Self::Chat,
            _ => Self::Unknown,
        }
    }

    fn label(&self) -> &'static str {
        match self {
            Self::Live | Self::Ready | Self::Metrics => "monitoring",
            Self::Classify => "classify",
            Self::Infer(_) => "infer",
            Self::Chat => "chat",
            Self::Unknown => "unknown",
            _ => "metadata",
        }
    }
}

impl Server {
    pub fn new(
        name: String,
        model: Description,
        pool: Pool,
        metrics: Arc<Metrics>,
        token: Option<String>,
        max_bytes: usize,
    ) -> Self {
        let buffered = max_bytes.saturating_mul(4).clamp(MAX_BUFFERED_BYTES, Semaphore::MAX_PERMITS);
        let (model, buffered, started) = (model.into(), Semaphore::new(buffered).into(), SystemTime::now());
        Self { name, model, pool, metrics, started, token, max_bytes, buffered, is_draining: false.into() }
    }

    /// Where this model's clients will most likely go.
    pub fn main_path(&self) -> String {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        match &*self.model {
            Description { cannot_classify: None, .. } => "/classify".into(),
            Description { can_chat: true, .. } => "/v1/chat/completions".into(),
            _ => format!("/v2/models/{}/infer", utf8_percent_encode(&self.name, ESCAPED)),
        }
    }

    /// From now on the server is not ready, and each response ends its connection, so that clients go elsewhere.
    pub fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub async fn answer(&self, mut request: Request) -> Response {
        let (started, uri) = (Instant::now(), request.uri().clone());
        let path =
            Vec::from_iter(uri.path().split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()));
        let path = Vec::from_iter(path.iter().map(|part| &**part));
        let route = Route::of(request.method(), &path);
        let mut response = self.dispatch(&route, &mut request).await.unwrap_or_else(|failure| match path[..] {
            ["v1", ..] => json(failure.status, &openai::error(&failure)),
            _ => json(failure.status, &json!({ "error": failure.brief() })),
        });

        let (status, headers) = (response.status(), response.headers_mut());
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        match status {
            StatusCode::UNAUTHORIZED => set(WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => set(RETRY_AFTER, "1"),
            _ => None,
        };
        let has_unread_body = !status.is_success() && !request.body().is_end_stream();
        if has_unread_body || self.is_draining.load(Ordering::Relaxed) {
            set(CONNECTION, "close");
        }
        self.metrics.count(route.label(), status, started.elapsed());
        response
    }

    async fn dispatch(&self, route: &Route<'_>, request: &mut Request) -> Result<Response, Failure> {
        // Probes and scrapers have no token.
        if !matches!(route, Route::Live | Route::Ready | Route::Metrics) {
            self.check_token(request)?;
        }
        if let Route::ModelReady(name) | Route::ModelMetadata(name) | Route::Infer(name) | Route::Model(name) = route {
            self.check_name(name)?;
        }
        let ready = !self.is_draining.load(Ordering::Relaxed);
        let readiness = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Ok(match route {
            Route::Live => json(StatusCode::OK, &json!({ "live": true })),
            Route::Ready => json(readiness, &json!({ "live": true, "ready": ready })),
            Route::ModelReady(name) => json(readiness, &json!({ "name": name, "ready": ready })),
            Route::Metrics => self.metrics.report()?,
            Route::Classify => self.classify(request).await?,
            Route::ServerMetadata => json(StatusCode::OK, &inference::server_metadata()),
            Route::ModelMetadata(_) => json(StatusCode::OK, &inference::model_metadata(self)?),
            Route::Infer(_) => inference::infer(self, request).await?,
            Route::Models => json(StatusCode::OK, &json!({ "object": "list", "data": [openai::model(self)?] })),
            Route::Model(_) => json(StatusCode::OK, &openai::model(self)?),
            Route::Chat => openai::complete(self, request).await?,
            Route::Unknown => {
                return Err(self.not_served(format_args!("{} {}", request.method(), request.uri().path())));
            }
        })
    }

    async fn classify(&self, request: &mut Request) -> Result<Response, Failure> {
        if let Some(reason) = &self.model.cannot_classify {
            return Err(fail!(NOT_FOUND, "the model does not classify photos: {reason}"));
        }
        let photo = self.read(request, usize::MAX).await?;
        let (status, classes) = self.pool.run(move |guest| guest.call("classify", photo.bytes())).await?;
        Ok(whole(status, JSON, classes))
    }

    pub fn not_served(&self, what: impl std::fmt::Display) -> Failure {
        fail!(NOT_FOUND, "{what} is not served; try POST {}", self.main_path())
    }

    pub fn check_name(&self, name: &str) -> Result<(), Failure> {
        let unknown = || fail!(NOT_FOUND, "the model here is `{}`, not `{name}`", self.name);
        (name == self.name).then_some(()).ok_or_else(unknown)
    }

    fn check_token(&self, request: &Request) -> Result<(), Failure> {
        let Some(token) = &self.token else { return Ok(()) };
        match request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' ')) {
            Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") => {
                let is_right = constant_time_eq(given.trim().as_bytes(), token.as_bytes());
                is_right.then_some(()).ok_or_else(|| fail!(UNAUTHORIZED, "the token is wrong"))
            }
            _ => Err(fail!(UNAUTHORIZED, "send the header `Authorization: Bearer TOKEN`")),
        }
    }

    /// A body is charged as it arrives, so a client that only announces one holds nothing.
    pub async fn read(&self, request: &mut Request, max_bytes: usize) -> Result<Body, Failure> {
        if let Some(encoding) = request.headers().get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity") {
            return Err(fail!(UNSUPPORTED_MEDIA_TYPE, "a body cannot be compressed, as with {encoding:?}"));
        }
        let (incoming, max_bytes) = (request.body_mut(), max_bytes.min(self.max_bytes));
        let too_large = || fail!(PAYLOAD_TOO_LARGE, "a body may have at most {max_bytes} bytes");
        if incoming.size_hint().lower() > max_bytes as u64 {
            return Err(too_large());
        }
        let charge = |bytes: usize| {
            let share = self.buffered.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
            share.map_err(|_| fail!(SERVICE_UNAVAILABLE, "the server holds too many bytes of other requests"))
        };
        let collect = async {
            let mut body = Body { bytes: Vec::new(), share: charge(0)? };
            while let Some(frame) = incoming.frame().await {
                let frame = frame.map_err(|_| fail!(BAD_REQUEST, "the request is malformed or cut short"))?;
                let Some(data) = frame.data_ref() else { continue };
                if data.len() > max_bytes - body.bytes.len() {
                    return Err(too_large());
                }
                body.share.merge(charge(data.len())?);
                body.bytes.extend_from_slice(data);
            }
            Ok(body)
        };
        timeout(PATIENCE, collect).await.map_err(|_| fail!(REQUEST_TIMEOUT, "the body took too long to arrive"))?
    }
}
