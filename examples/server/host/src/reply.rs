//! Responses, and failures that become one.

use std::convert::Infallible;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::body::{Body, Bytes};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub const JSON: &str = "application/json";
/// A message may quote the request, which can be long.
const MAX_MESSAGE_CHARS: usize = 1000;

pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn brief(&self) -> String {
        self.message.chars().take(MAX_MESSAGE_CHARS).collect()
    }
}

/// `fail!(STATUS, "format", ...)` makes a [`Failure`].
macro_rules! fail {
    ($status:ident, $($message:tt)+) => {
        $crate::reply::Failure { status: hyper::StatusCode::$status, message: format!($($message)+) }
    };
}
pub(crate) use fail;

pub fn json(status: StatusCode, body: &Value) -> Response {
    whole(status, JSON, body.to_string())
}

pub fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = streamed(content_type, Full::new(body.into()));
    *response.status_mut() = status;
    response
}

pub fn streamed(
    content_type: &'static str,
    body: impl Body<Data = Bytes, Error = Infallible> + Send + 'static,
) -> Response {
    let mut response = Response::new(body.boxed_unsync());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
