//! OpenAI's chat completions, whole or as server-sent events.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

use http_body_util::StreamBody;
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{CACHE_CONTROL, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};
use server_messages::{Conversation, Role, Summary};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::guest::Guest;
use crate::reply::{Failure, Response, fail, json, streamed};
use crate::routes::{Request, Server};

/// Several times the text that the longest contexts hold.
const MAX_BYTES: usize = 2 << 20;
const MAX_STOPS: usize = 16;

#[derive(Deserialize)]
struct ChatRequest {
    model: String,
    messages: Vec<Message>,
    max_tokens: Option<u32>,
    max_completion_tokens: Option<u32>,
    temperature: Option<f32>,
    top_k: Option<u32>,
    top_p: Option<f32>,
    seed: Option<i64>,
    stop: Option<OneOrMany<String>>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    #[serde(flatten)]
    others: HashMap<String, Value>,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    content: OneOrMany<Part>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of texts; pictures, sound and tools are not supported")]
enum OneOrMany<T> {
    One(String),
    Many(Vec<T>),
}

#[derive(Deserialize)]
struct Part {
    text: String,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

enum Event {
    Text(String),
    End(Result<Summary, Failure>),
}

pub fn model(server: &Server) -> Result<Value, Failure> {
    if !server.model.can_chat {
        return Err(server.not_served("chat"));
    }
    Ok(
        json!({ "id": server.name, "object": "model", "created": seconds(server.started), "owned_by": "wasmedge-tract" }),
    )
}

pub fn error(failure: &Failure) -> Value {
    let kind = if failure.status.is_client_error() { "invalid_request_error" } else { "server_error" };
    json!({ "error": { "message": failure.brief(), "type": kind, "param": null, "code": null } })
}

pub async fn complete(server: &Server, request: &mut Request) -> Result<Response, Failure> {
    model(server)?;
    let body = server.read(request, MAX_BYTES).await?;
    let text = body.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(body.bytes());
    let request: ChatRequest =
        serde_json::from_slice(text).map_err(|error| fail!(BAD_REQUEST, "the body is no chat request: {error}"))?;
    server.check_name(&request.model)?;
    let is_streamed = request.stream == Some(true);
    let with_usage = request.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true));
    let conversation = conversation(request)?;

    // The channel holds one reply at most, and a slow client does not hold up the worker.
    let ((pieces, mut events), tokens) = (unbounded_channel(), server.metrics.tokens.clone());
    let end = pieces.clone();
    let job = move |guest: &mut Guest| {
        // It stands for the conversation among the bytes that the server holds.
        let _body = body;
        let listener = move |text| pieces.send(Event::Text(text)).is_ok();
        let outcome = guest.listen(listener, |guest| guest.ask::<Summary>("chat", &conversation));
        outcome.inspect(|summary| _ = tokens.inc_by(summary.reply_tokens as u64))
    };
    server.pool.submit(job, move |outcome| _ = end.send(Event::End(outcome)))?;
    // The status waits until the guest has accepted the conversation, which it tells with an empty piece.
    if let Some(Event::End(Err(failure))) = events.recv().await {
        return Err(failure);
    }
    let id = format!("chatcmpl-{:016x}", RandomState::new().hash_one(()));
    let head = json!({ "id": id, "created": seconds(SystemTime::now()), "model": server.name });
    if is_streamed { Ok(stream(head, events, with_usage)) } else { gather(head, events).await }
}

fn conversation(request: ChatRequest) -> Result<Conversation, Failure> {
    let ChatRequest { messages, max_tokens, max_completion_tokens, temperature, top_k, top_p, seed, .. } = request;
    if let Some((name, value)) = request.others.iter().find(|(name, value)| changes_the_reply(name, value)) {
        return Err(fail!(BAD_REQUEST, "`{name}` is not supported, and is {value}"));
    }
    let turn = |Message { role, content }| match content {
        OneOrMany::One(text) => (role, text),
        OneOrMany::Many(parts) => (role, Vec::from_iter(parts.into_iter().map(|part| part.text)).join("\n")),
    };
    let mut history = Vec::from_iter(messages.into_iter().map(turn));
    let Some((Role::User, message)) = history.pop() else {
        return Err(fail!(BAD_REQUEST, "`messages` must end with one from the user"));
    };
    let mut stops = match request.stop {
        Some(OneOrMany::One(stop)) => vec![stop],
        Some(OneOrMany::Many(stops)) => stops,
        None => Vec::new(),
    };
    stops.retain(|stop| !stop.is_empty());
    if stops.len() > MAX_STOPS {
        return Err(fail!(BAD_REQUEST, "`stop` has {} texts, and the most is {MAX_STOPS}", stops.len()));
    }
    let max_tokens = max_completion_tokens.or(max_tokens);
    Ok(Conversation { history, message, stops, max_tokens, temperature, top_k, top_p, seed })
}

/// Whether ignoring this field would give another reply than the client has asked for.
fn changes_the_reply(name: &str, value: &Value) -> bool {
    let neutral = match name {
        "n" => json!(1),
        "frequency_penalty" | "presence_penalty" => json!(0),
        "logprobs" => json!(false),
        "logit_bias" => json!({}),
        "tools" | "functions" => json!([]),
        "response_format" => json!({ "type": "text" }),
        "modalities" => json!(["text"]),
        _ => return false,
    };
    !(value.is_null() || *value == neutral || value.is_number() && value.as_f64() == neutral.as_f64())
}

async fn gather(mut completion: Value, mut events: UnboundedReceiver<Event>) -> Result<Response, Failure> {
    let mut content = String::new();
    let summary = loop {
        match events.recv().await.ok_or_else(|| fail!(INTERNAL_SERVER_ERROR, "the worker failed"))? {
            Event::Text(text) => content += &text,
            Event::End(outcome) => break outcome?,
        }
    };
    let message = json!({ "role": "assistant", "content": content });
    completion["object"] = "chat.completion".into();
    completion["choices"] = json!([{ "index": 0, "message": message, "finish_reason": finish_reason(&summary) }]);
    completion["usage"] = usage(&summary);
    Ok(json(StatusCode::OK, &completion))
}

fn stream(mut head: Value, events: UnboundedReceiver<Event>, with_usage: bool) -> Response {
    head["object"] = "chat.completion.chunk".into();
    let chunk = move |choices: Value, usage: Option<Value>| {
        let mut chunk = head.clone();
        chunk["choices"] = choices;
        if with_usage {
            chunk["usage"] = usage.into();
        }
        format!("data: {chunk}\n\n")
    };
    let choice = |delta: Value, reason: Option<&str>| json!([{ "index": 0, "delta": delta, "finish_reason": reason }]);
    let first = chunk(choice(json!({ "role": "assistant", "content": "" }), None), None);
    let rest = UnboundedReceiverStream::new(events).filter_map(move |event| match event {
        Event::Text(text) => (!text.is_empty()).then(|| chunk(choice(json!({ "content": text }), None), None)),
        Event::End(Ok(summary)) => {
            let last = chunk(choice(json!({}), Some(finish_reason(&summary))), None);
            let usage = if with_usage { chunk(json!([]), Some(usage(&summary))) } else { String::new() };
            Some(format!("{last}{usage}data: [DONE]\n\n"))
        }
        Event::End(Err(failure)) => Some(format!("data: {}\n\n", error(&failure))),
    });
    let frames = tokio_stream::once(first).chain(rest).map(|text| Ok(Frame::data(text.into())));
    let mut response = streamed("text/event-stream", StreamBody::new(frames));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}

fn finish_reason(summary: &Summary) -> &'static str {
    if summary.is_cut_short { "length" } else { "stop" }
}

fn usage(&Summary { prompt_tokens: prompt, reply_tokens: reply, .. }: &Summary) -> Value {
    json!({ "prompt_tokens": prompt, "completion_tokens": reply, "total_tokens": prompt + reply })
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
