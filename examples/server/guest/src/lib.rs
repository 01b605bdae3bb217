//! Runs a model for the example server, and keeps it from one call to the next.
//!
//! One buffer carries bytes both ways. The host calls `resize` and writes a request there. The other functions return
//! an HTTP status and leave their answer there, which `address` and `length` locate. That of a failure is JSON.

mod chat;
mod classify;
mod infer;

use std::cell::RefCell;
use std::env;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use server_messages::Description;
use wasmedge_tract_guest::generation::Chat;
use wasmedge_tract_guest::{Error, ErrorKind, Session, SessionOptions};

use crate::classify::Classifier;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
    static MODEL: RefCell<Model> = RefCell::default();
}

/// Whatever the model is good for.
#[derive(Default)]
struct Model {
    description: Description,
    classifier: Option<Classifier>,
    /// Apart from the classifier's, whose input a client must not resize.
    session: Option<Session>,
    chat: Option<Chat>,
}

impl Model {
    fn from_env() -> Result<Self> {
        let (path, threads) = (env::var("MODEL")?, env::var("THREADS").map_or(Ok(1), |count| count.parse())?);
        let open = || SessionOptions::new().threads(threads).open(&path);
        let is_for_photos = ["LABELS", "RANGE"].iter().any(|name| env::var_os(name).is_some());
        let mut model = Self::default();

        let session = (!chat::is_bundle(&path)).then(open).transpose()?;
        let Some(mut session) = session.filter(|session| !chat::is_language_model(session.model())) else {
            ensure!(!is_for_photos, "a language model takes no labels and no range");
            model.chat = Some(chat::open(&path, threads)?);
            model.description.can_chat = true;
            model.description.cannot_classify = Some("it is a language model".into());
            return Ok(model);
        };
        let unsupported = session.model().unsupported.join(", ");
        let interface = infer::interface(&mut session);
        ensure!(!interface.outputs.is_empty(), "the plugin lacks {unsupported}");
        match Classifier::new(open()?) {
            Ok(classifier) => model.classifier = Some(classifier),
            // Labels or a range that do not suit should stop the server and not fail every request.
            Err(error) if is_for_photos => return Err(error),
            Err(error) => model.description.cannot_classify = Some(error.to_string()),
        }
        model.description.interface = Some(interface);
        model.session = Some(session);
        Ok(model)
    }
}

/// Replaces the request in the buffer with what `work` makes of it.
fn answer(work: impl FnOnce(&mut Model, &[u8]) -> Result<Vec<u8>>) -> u32 {
    let request = BUFFER.take();
    let (status, body) = match MODEL.with_borrow_mut(|model| work(model, &request)) {
        Ok(body) => (200, body),
        Err(error) => {
            use ErrorKind::*;
            let status = match error.downcast_ref().map(Error::kind) {
                None | Some(BadImage | ContextFull | InvalidArgument | MissingInput | WrongSize | WrongType) => 400,
                Some(Limit) => 413,
                _ => 500,
            };
            (status, json!({ "error": error.to_string() }).to_string().into_bytes())
        }
    };
    BUFFER.set(body);
    status
}

#[unsafe(no_mangle)]
extern "C" fn load() -> u32 {
    answer(|model, _| {
        *model = Model::from_env()?;
        Ok(b"null".into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn describe() -> u32 {
    answer(|model, _| Ok(postcard::to_allocvec(&model.description)?))
}

#[unsafe(no_mangle)]
extern "C" fn classify() -> u32 {
    answer(|model, photo| Ok(model.classifier.as_mut().context("no classifier")?.classify(photo)?.to_string().into()))
}

#[unsafe(no_mangle)]
extern "C" fn infer() -> u32 {
    answer(|model, request| {
        let outputs = infer::run(model.session.as_mut().context("no session")?, &postcard::from_bytes(request)?)?;
        Ok(postcard::to_allocvec(&outputs)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn chat() -> u32 {
    answer(|model, request| {
        let summary = chat::reply(model.chat.as_mut().context("no language model")?, &postcard::from_bytes(request)?)?;
        Ok(postcard::to_allocvec(&summary)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn resize(length: usize) -> *const u8 {
    BUFFER.set(vec![0; length]);
    address()
}

#[unsafe(no_mangle)]
extern "C" fn address() -> *const u8 {
    BUFFER.with_borrow_mut(|buffer| buffer.as_mut_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn length() -> usize {
    BUFFER.with_borrow(Vec::len)
}
