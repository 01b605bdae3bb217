//! A conversation in, its reply out a piece at a time.

use std::fs::File;
use std::io::Read;

use anyhow::Result;
use server_messages::{Conversation, Role, Summary};
use wasmedge_tract_guest::generation::{self, Chat, Ending, LanguageModelOptions, ReplyOptions};
use wasmedge_tract_guest::{ErrorKind, ModelInfo};

#[link(wasm_import_module = "server")]
unsafe extern "C" {
    /// Sends text to the client. Returns 0 once the client has left.
    safe fn emit(text: *const u8, len: usize) -> u32;
}

pub fn is_bundle(path: &str) -> bool {
    let mut magic = [0; 8];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"LITERTLM"
}

pub fn is_language_model(model: &ModelInfo) -> bool {
    let has = |tensors: &[(String, String)], wanted| tensors.iter().any(|(alias, _)| alias == wanted);
    let mut signatures = model.signatures.iter();
    signatures.any(|step| step.key == "decode" && has(&step.inputs, "input_pos") && has(&step.outputs, "logits"))
}

pub fn open(path: &str, threads: usize) -> Result<Chat> {
    Ok(LanguageModelOptions::new().threads(threads).open(path)?.chat()?)
}

pub fn reply(chat: &mut Chat, conversation: &Conversation) -> Result<Summary> {
    // The cache outlives this, so a conversation that returns to the same worker pays for its new turns only.
    chat.clear()?;
    for (role, text) in &conversation.history {
        let role = match role {
            Role::System => generation::Role::System,
            Role::User => generation::Role::User,
            Role::Assistant => generation::Role::Assistant,
        };
        chat.add(role, text)?;
    }
    let mut reply = chat.send_with(&conversation.message, &options(conversation))?;
    let send = |text: &str| emit(text.as_ptr(), text.len()) != 0;
    // An empty piece tells the host that the conversation is accepted.
    let (mut held, mut is_stopped) = (String::new(), !send(""));
    while !is_stopped && let Some(piece) = reply.next() {
        match piece {
            Err(error) if error.kind() == ErrorKind::ContextFull => break,
            piece => held += &piece?,
        }
        let (len, has_stop) = before_stop(&held, &conversation.stops);
        is_stopped = !send(held.drain(..len).as_str()) || has_stop;
    }
    if !is_stopped {
        send(&held);
    }
    let is_cut_short = !is_stopped && reply.ending() != Some(Ending::Stop);
    Ok(Summary { prompt_tokens: reply.prompt_tokens(), reply_tokens: reply.tokens().len(), is_cut_short })
}

/// How much of `text` comes before a stop, or before what may yet become one, and whether there is a whole one.
fn before_stop(text: &str, stops: &[String]) -> (usize, bool) {
    if let Some(start) = stops.iter().filter_map(|stop| text.find(stop)).min() {
        return (start, true);
    }
    let mut starts = text.char_indices().map(|(start, _)| start);
    (starts.find(|&start| stops.iter().any(|stop| stop.starts_with(&text[start..]))).unwrap_or(text.len()), false)
}

fn options(conversation: &Conversation) -> ReplyOptions {
    let &Conversation { max_tokens, temperature, top_k, top_p, seed, .. } = conversation;
    let options = max_tokens.into_iter().fold(ReplyOptions::new(), |options, count| options.max_tokens(count as usize));
    let options = temperature.into_iter().fold(options, ReplyOptions::temperature);
    let options = top_k.into_iter().fold(options, |options, k| options.top_k(k as usize));
    let options = top_p.into_iter().fold(options, ReplyOptions::top_p);
    seed.map(i64::cast_unsigned).into_iter().fold(options, ReplyOptions::seed)
}
