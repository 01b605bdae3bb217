//! Chats with the bundles that `tests/language/generate.py` exports, against LiteRT's replies.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use wasmedge_tract_engine::{Budget, Config, Engine, ModelFile, SessionOptions};
use wasmedge_tract_generation::{Chat, Companions, Ending, Error, LanguageModel, ReplyOptions, Sampling};
use wasmedge_tract_text::{Allowance, Role};

const TWELVE: ReplyOptions = ReplyOptions {
    max_tokens: Some(12),
    sampling: Sampling { temperature: None, top_k: None, top_p: None, seed: None },
};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn bundle(name: &str) -> Vec<u8> {
    fixture(&format!("tests/language/{name}.litertlm"))
}

fn conversations(name: &str) -> Vec<Vec<Value>> {
    serde_json::from_slice(&fixture(&format!("tests/language/{name}.json"))).unwrap()
}

fn allowance() -> Allowance<'static> {
    Allowance::new(Duration::MAX, |_| Ok(()))
}

struct Host {
    engine: Engine,
    budget: Budget,
}

impl Host {
    fn new() -> Self {
        Self { engine: Engine::new(Config::default()), budget: Budget::new(256 << 20) }
    }

    fn load(&self, bytes: &[u8], companions: Companions) -> Result<Arc<LanguageModel>, Error> {
        let mut file = ModelFile::new(&self.budget)?;
        file.append(bytes)?;
        LanguageModel::load(&self.engine, &mut file, companions, &self.budget, allowance()).map(Arc::new)
    }

    fn chat_with(&self, bytes: &[u8], companions: Companions) -> Result<Chat, Error> {
        Chat::new(&self.engine, self.load(bytes, companions)?, &self.budget, SessionOptions::default())
    }

    fn chat(&self, name: &str) -> Chat {
        self.chat_with(&bundle(name), Companions::default()).unwrap()
    }
}

#[derive(Debug, PartialEq)]
struct Reply {
    prompt_tokens: usize,
    tokens: Vec<u32>,
    text: String,
    ending: Ending,
}

fn ask(chat: &mut Chat, text: &str, options: ReplyOptions) -> Result<Reply, Error> {
    let (prompt_tokens, mut tokens, mut text) = (chat.send(text, options, &allowance())?, Vec::new(), String::new());
    loop {
        let step = chat.step(&allowance())?;
        tokens.extend(step.token);
        text += &step.text;
        if let Some(ending) = step.ending {
            return Ok(Reply { prompt_tokens, tokens, text, ending });
        }
    }
}

#[track_caller]
fn assert_turn(chat: &mut Chat, turn: &Value) {
    let Reply { prompt_tokens, tokens, text, ending } = ask(chat, turn["prompt"].as_str().unwrap(), TWELVE).unwrap();
    assert_eq!(ending, if tokens.len() == 12 { Ending::MaxTokens } else { Ending::Stop });
    assert_eq!(
        [&Value::from(prompt_tokens), &tokens.into(), &text.into()],
        ["prompt_tokens", "tokens", "text"].map(|key| &turn[key])
    );
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, mention: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(mention), "{mention:?} is not in {message:?}");
}

/// The bundle, with one text in it changed for another of the same length.
fn edited(name: &str, old: &str, new: &str) -> Vec<u8> {
    let mut file = bundle(name);
    let at = file.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap();
    file[at..][..old.len()].copy_from_slice(new.as_bytes());
    file
}

#[test]
fn replies_are_litert_s_whatever_the_cache_held_before() {
    for name in ["qwen", "gemma"] {
        let mut chat = Host::new().chat(name);
        for turns in conversations(name).iter().cycle().take(8) {
            chat.clear();
            turns.iter().for_each(|turn| assert_turn(&mut chat, turn));
        }
    }
}

#[test]
fn a_turn_can_be_put_back_and_what_the_cache_holds_is_not_read_again() {
    let (mut chat, turns) = (Host::new().chat("qwen"), &conversations("qwen")[1]);
    let mut runs = || {
        let before = chat.session().statistics().runs;
        chat.clear();
        chat.add(Role::User, turns[0]["prompt"].as_str().unwrap()).unwrap();
        chat.add(Role::Assistant, turns[0]["text"].as_str().unwrap()).unwrap();
        assert_turn(&mut chat, &turns[1]);
        chat.session().statistics().runs - before
    };
    let (first, second) = (runs(), runs());
    assert!(first > second && second <= 12, "{first} runs, and then {second}");
}

#[test]
fn chats_share_the_weights_and_nothing_else() {
    let (host, answers) = (Host::new(), conversations("qwen"));
    let model = host.load(&bundle("qwen"), Companions::default()).unwrap();
    let mut chats =
        [(); 2].map(|()| Chat::new(&host.engine, model.clone(), &host.budget, SessionOptions::default()).unwrap());
    assert!(Arc::ptr_eq(chats[0].session().model(), chats[1].session().model()));
    for (chat, turn) in [(0, &answers[1][0]), (1, &answers[2][0]), (0, &answers[1][1])] {
        assert_turn(&mut chats[chat], turn);
    }
    drop((chats, model));
    assert_eq!(host.budget.used(), 0);
}

#[test]
fn a_step_that_is_refused_its_memory_can_be_taken_again() {
    let (mut chat, sampling) =
        (Host::new().chat("qwen"), Sampling { seed: Some(3), top_k: Some(9), ..TWELVE.sampling });
    let options = ReplyOptions { sampling, ..TWELVE };
    let (expected, mut tokens, mut text) = (ask(&mut chat, "Hi", options).unwrap(), Vec::new(), String::new());
    chat.clear();
    chat.send("Hi", options, &allowance()).unwrap();
    loop {
        // Each of a step's requests is refused in turn.
        let granting = |mut count: usize| {
            let refusal = || wasmedge_tract_text::Error::Limit("refused".into());
            Allowance::new(Duration::MAX, move |_| count.checked_sub(1).map(|left| count = left).ok_or_else(refusal))
        };
        let step = (0..100).find_map(|count| chat.step(&granting(count)).ok()).unwrap();
        tokens.extend(step.token);
        text += &step.text;
        if step.ending.is_some() {
            break assert_eq!((tokens, text), (expected.tokens, expected.text));
        }
    }
}

#[test]
fn a_full_context_loses_nothing() {
    let (mut chat, turns) = (Host::new().chat("qwen"), &conversations("qwen")[1]);
    assert_turn(&mut chat, &turns[0]);
    assert!(matches!(ask(&mut chat, &"é ".repeat(99), TWELVE), Err(Error::ContextFull { capacity: 128, .. })));
    assert_turn(&mut chat, &turns[1]);

    chat.clear();
    let reply = ask(&mut chat, &"§".repeat(52), ReplyOptions::default()).unwrap();
    assert_eq!((reply.ending, reply.prompt_tokens + reply.tokens.len()), (Ending::ContextFull, 128));
    assert_refused(chat.step(&allowance()), "no reply is under way");
}

/// A chunk of 16 from where the two prompts part would run past the cache.
#[test]
fn a_chunk_at_the_end_of_the_cache_gives_what_an_empty_cache_gives() {
    let (host, text) = (Host::new(), "§".repeat(54));
    let mut chat = host.chat("qwen");
    ask(&mut chat, &"§".repeat(53), TWELVE).unwrap();
    chat.clear();
    let (before, reply) = (chat.session().statistics().runs, ask(&mut chat, &text, TWELVE).unwrap());
    assert_eq!(chat.session().statistics().runs - before, 1 + reply.tokens.len() as u64, "{reply:?}");
    assert_eq!(reply, ask(&mut host.chat("qwen"), &text, TWELVE).unwrap());
}

#[test]
fn a_step_that_fails_can_be_taken_again() {
    let (host, turn) = (Host::new(), &conversations("qwen")[3][0]);
    let (mut chat, mut tokens) = (host.chat("qwen"), Vec::new());
    chat.send(turn["prompt"].as_str().unwrap(), TWELVE, &allowance()).unwrap();
    let all_memory = (0..28).rev().map(|power| host.budget.reserve(1 << power)).collect::<Vec<_>>();
    assert_refused(chat.step(&allowance()), "memory limit");
    drop(all_memory);
    while let Ok(step) = chat.step(&allowance()) {
        tokens.extend(step.token);
    }
    assert_eq!(Value::from(tokens), turn["tokens"]);
}

#[test]
fn a_seed_repeats_a_sampled_reply() {
    let host = Host::new();
    let with = |temperature, seed| {
        let sampling = Sampling { temperature: Some(temperature), seed: Some(seed), ..Sampling::default() };
        ask(&mut host.chat("qwen"), "Hi", ReplyOptions { sampling, ..TWELVE })
    };
    assert_eq!(with(1.5, 1).unwrap(), with(1.5, 1).unwrap());
    assert_ne!(with(1.5, 1).unwrap(), with(1.5, 2).unwrap());
    assert_refused(with(-1.0, 1), "not -1");
}

#[test]
fn a_start_token_that_the_template_writes_is_not_doubled() {
    let turns = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>\n{% endfor %}<turn>model\n\n";
    for template in [turns.to_owned(), format!("{{{{ bos_token }}}}{turns}")] {
        let companions = Companions { chat_template: Some(template.as_bytes()), ..Companions::default() };
        assert_turn(&mut Host::new().chat_with(&bundle("gemma"), companions).unwrap(), &conversations("gemma")[0][0]);
    }
}

#[test]
fn a_stop_of_one_token_or_of_several_ends_the_reply_and_is_left_out() {
    let (host, turn) = (Host::new(), &conversations("qwen")[0][0]);
    let text = turn["text"].as_str().unwrap();
    for (start, _) in text.char_indices().skip(1) {
        for stop in [&text[start..], &text[start..text.ceil_char_boundary(start + 1)]] {
            let config = serde_json::json!({ "eos_token": stop }).to_string();
            let companions = Companions { tokenizer_config: Some(config.as_bytes()), ..Companions::default() };
            let reply = ask(&mut host.chat_with(&bundle("qwen"), companions).unwrap(), "Hi", TWELVE).unwrap();
            assert!(text.starts_with(&reply.text), "{stop:?}: {reply:?}");
            if stop.chars().count() > 8 {
                assert_eq!((reply.ending, &*reply.text), (Ending::Stop, &text[..text.find(stop).unwrap()]));
            }
        }
    }
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    let (host, qwen) = (Host::new(), bundle("qwen"));
    let load = |bytes: &[u8]| host.load(bytes, Companions::default());
    for len in [8, 31, 100, 20_000, qwen.len() / 2] {
        assert_refused(load(&qwen[..len]), "cut short");
    }
    assert_refused(load(&edited("qwen", "LITERTLM\x01", "LITERTLM\x02")), "version 2");
    assert_refused(load(&edited("qwen", "tf_lite_prefill_decode", "tf_lite_vision_encoder")), "tf_lite_vision_encoder");
    assert_refused(load(&fixture("tests/models/affine.tflite")), "not a language model");
    assert_refused(load(&fixture("tests/language/whisper.tflite")), "takes \"");
    assert_refused(load(b"version https://git-lfs.github.com/spec/v1"), "git lfs pull");
    let start = qwen.windows(4).position(|bytes| bytes == b"TFL3").unwrap() - 4;
    assert_refused(load(&qwen[start..]), "no tokenizer");
}

#[test]
fn a_damaged_header_or_metadata_never_panics() {
    let (host, mut replies) = (Host::new(), 0);
    for at in (0..400).chain(16_384..16_484).step_by(3) {
        let mut file = bundle("gemma");
        file[at] ^= 1 << (at % 8);
        replies += usize::from(
            host.chat_with(&file, Companions::default()).and_then(|mut chat| ask(&mut chat, "Hi", TWELVE)).is_ok(),
        );
    }
    assert!(replies > 10, "only {replies} bundles got as far as a reply");
}
