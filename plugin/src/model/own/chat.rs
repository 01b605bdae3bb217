//! Language models and conversations with them. `docs/generation.md` describes these functions.

use std::sync::Arc;

use wasmedge_tract_engine::SessionOptions;
use wasmedge_tract_generation::{Chat, Companions, Ending, LanguageModel, ReplyOptions, Sampling, Step};
use wasmedge_tract_text::Role;

use super::text::allowance;
use crate::error::{Kind, Result, error};
use crate::function::Call;
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::model::engine;
use crate::model::session::log_profile;
use crate::options::choose;
use crate::record::Record;
use crate::settings::settings;

/// The names in an upload of the files that go with a model.
const COMPANIONS: [&str; 3] = ["tokenizer", "tokenizer_config.json", "chat_template.jinja"];
/// A role's number is its place here.
const ROLES: [Role; 3] = [Role::System, Role::User, Role::Assistant];

pub struct GuestChat {
    chat: Chat,
    /// A step that did not fit the guest's buffer.
    unread: Option<Step>,
}

impl GuestChat {
    /// The conversation, for a call that ends any reply.
    fn interrupted(&mut self) -> &mut Chat {
        self.unread = None;
        &mut self.chat
    }
}

impl Drop for GuestChat {
    fn drop(&mut self) {
        if settings().profile {
            log_profile(self.chat.session());
        }
    }
}

pub fn model_create(Call { memory, vm }: &mut Call, upload: u32, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    vm.language_models.check_room()?;
    let (file, files) = vm.uploads.get_mut(upload)?.model_and_files()?;
    if let Some(name) = files.keys().find(|name| !COMPANIONS.contains(&name.as_str())) {
        return Err(error!(InvalidArgument, "the upload has a file {name:?}, and may have only {COMPANIONS:?}"));
    }
    let [tokenizer, tokenizer_config, chat_template] = COMPANIONS.map(|name| files.get(name).map(Vec::as_slice));
    let companions = Companions { tokenizer, tokenizer_config, chat_template };
    let model = LanguageModel::load(engine(), file, companions, &vm.budget, allowance(&vm.budget)?)?;
    memory.write_u32(out, vm.language_models.insert(Arc::new(model))?)
}

pub fn model_describe(Call { memory, vm }: &mut Call, model: u32, reply: Reply) -> Result<()> {
    memory.reply(reply, Record::default().u64(vm.language_models.get_mut(model)?.context_len() as u64).bytes())
}

pub fn model_delete(call: &mut Call, model: u32) -> Result<()> {
    call.vm.language_models.remove(model).map(drop)
}

pub fn create(Call { memory, vm }: &mut Call, model: u32, options: Array<1>, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    vm.chats.check_room()?;
    let [threads] = memory.options(options, Kind::InvalidArgument)?;
    let (threads, profile) = ((threads != 0).then_some(threads as usize), settings().profile);
    let options = SessionOptions { threads, profile, ..SessionOptions::default() };
    let chat = Chat::new(engine(), vm.language_models.get_mut(model)?.clone(), &vm.budget, options)?;
    memory.write_u32(out, vm.chats.insert(GuestChat { chat, unread: None })?)
}

pub fn delete(call: &mut Call, chat: u32) -> Result<()> {
    call.vm.chats.remove(chat).map(drop)
}

pub fn add(Call { memory, vm }: &mut Call, chat: u32, role: u32, text: Span) -> Result<()> {
    let (chat, text) = (vm.chats.get_mut(chat)?, memory.text(text)?);
    let role = choose("role", &ROLES, role)?;
    Ok(chat.interrupted().add(role, text)?)
}

pub fn clear(call: &mut Call, chat: u32) -> Result<()> {
    call.vm.chats.get_mut(chat).map(|chat| chat.interrupted().clear())
}

pub fn send(Call { memory, vm }: &mut Call, chat: u32, text: Span, options: Array<1>, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let (chat, text, options) = (vm.chats.get_mut(chat)?, memory.text(text)?, read_options(memory, options)?);
    let prompt_len = chat.interrupted().send(text, options, &allowance(&vm.budget)?)?;
    memory.write_u32(out, prompt_len as u32)
}

/// A step counts as read only once it has reached the guest.
pub fn next(Call { memory, vm }: &mut Call, chat: u32, reply: Reply) -> Result<()> {
    let GuestChat { chat, unread } = vm.chats.get_mut(chat)?;
    let Step { read, token, text, ending } = match unread {
        Some(step) => step,
        None => unread.insert(chat.step(&allowance(&vm.budget)?)?),
    };
    let ending = ending.map_or(0, |ending| match ending {
        Ending::Stop => 1,
        Ending::MaxTokens => 2,
        Ending::ContextFull => 3,
    });
    let mut record = Record::default();
    record.u32(ending).u32(*read as u32).list(*token, Record::u32).text(text);
    memory.reply(reply, record.bytes())?;
    unread.take_if(|_| record.bytes().len() <= reply.buffer.len as usize);
    Ok(())
}

fn read_options(memory: &Memory, array: Array<1>) -> Result<ReplyOptions> {
    let [max_tokens, given, temperature, top_k, top_p, seed_low, seed_high] =
        memory.options(array, Kind::InvalidArgument)?;
    if given >= 1 << 4 {
        return Err(error!(InvalidArgument, "the reply's options (flags {given:#x}) are newer than this plugin"));
    }
    let is_given = |bit: u32| given >> bit & 1 == 1;
    let sampling = Sampling {
        temperature: is_given(0).then_some(f32::from_bits(temperature)),
        top_k: is_given(1).then_some(top_k as usize),
        top_p: is_given(2).then_some(f32::from_bits(top_p)),
        seed: is_given(3).then_some(u64::from(seed_high) << 32 | u64::from(seed_low)),
    };
    Ok(ReplyOptions { max_tokens: (max_tokens != 0).then_some(max_tokens as usize), sampling })
}
