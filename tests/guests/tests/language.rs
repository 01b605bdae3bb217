//! Text, chats and sound, against the answers that `tests/language/generate.py` records from LiteRT and PyTorch.
//!
//! These are apart from `sdk/`, because `serde_json` would make the comparisons with `[]` there ambiguous.

use std::fmt::Debug;
use std::fs;

use serde_json::Value;
use wasmedge_tract_guest::generation::{Ending, LanguageModel, LanguageModelOptions, ReplyOptions, Role};
use wasmedge_tract_guest::sound::{Sound, Transcriber};
use wasmedge_tract_guest::{ErrorKind, Result, Session, Tokenizer};

const TOKENIZERS: &str = "/project/plugin/text/tests/fixtures";
const SOUNDS: &str = "/project/plugin/audio/tests/fixtures";

fn path(name: &str) -> String {
    format!("/project/tests/language/{name}")
}

fn answers(name: &str) -> Value {
    serde_json::from_slice(&fs::read(path(&format!("{name}.json"))).unwrap()).unwrap()
}

fn open(name: &str) -> Session {
    Session::open(path(&format!("{name}.tflite"))).unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, mention: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.message().contains(mention), "{error:?} is not {kind:?} with {mention:?}");
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &Value) {
    let expected: Vec<f32> = serde_json::from_value(expected.clone()).unwrap();
    let is_close = actual.len() == expected.len() && actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4);
    assert!(is_close, "{actual:?} is not {expected:?}");
}

#[test]
fn embeddings_are_the_mean_over_the_text_with_either_form_of_the_tokenizer() -> Result<()> {
    let mut session = open("embedder");
    for name in ["wordpiece.json", "uncased.txt"] {
        let tokenizer = Tokenizer::open(format!("{TOKENIZERS}/{name}"))?;
        for case in answers("bert").as_array().unwrap().iter().filter(|case| case["texts"][1].is_null()) {
            assert_close(&session.embed(0, &tokenizer, case["texts"][0].as_str().unwrap())?, &case["embedding"]);
        }
    }
    Ok(())
}

#[test]
fn classifiers_take_texts_and_pairs_through_the_tokenizer_that_they_pack() -> Result<()> {
    for (model, name, labels) in [("classifier", "bert", 3), ("words", "words", 2)] {
        let mut session = open(model);
        let tokenizer = Tokenizer::of_model(&session)?;
        for case in answers(name).as_array().unwrap() {
            match [0, 1].map(|at| case["texts"][at].as_str()) {
                [Some(first), Some(second)] => tokenizer.feed_pair(&mut session, first, second)?,
                [text, _] => tokenizer.feed(&mut session, text.unwrap())?,
            }
            session.try_run()?;
            assert_close(&session.output(0)?, &case["logits"]);
        }
        assert_eq!(session.top_k(0, 9, &session.labels(0)?)?.iter().flat_map(|class| &class.label).count(), labels);
    }
    Ok(())
}

#[test]
fn a_tokenizer_goes_both_ways_and_names_what_it_cannot_do() -> Result<()> {
    let (tokenizer, text) = (Tokenizer::open(format!("{TOKENIZERS}/bytes.json"))?, "東京 🙂 ".repeat(200));
    assert_eq!(tokenizer.decode(&tokenizer.encode(&text)?)?, text);
    assert_eq!([tokenizer.token_id("<|im_end|>")?, tokenizer.token_id("<none>")?], [Some(2), None]);
    assert_fails(Tokenizer::open(path("words.tflite")), ErrorKind::InvalidArgument, "words.tflite");
    assert_fails(Tokenizer::of_model(&open("embedder")), ErrorKind::InvalidArgument, "packs no tokenizer");
    assert_fails(
        tokenizer.feed(&mut Session::open(guest_tests::path("colors.tflite"))?, "a"),
        ErrorKind::WrongType,
        "one row",
    );
    Ok(())
}

#[test]
fn a_chat_gives_litert_s_reply_in_pieces_and_outlives_its_model() -> Result<()> {
    let mut chat = LanguageModel::open(path("qwen.litertlm"))?.chat()?;
    for turn in answers("qwen")[1].as_array().unwrap() {
        let mut reply = chat.send_with(turn["prompt"].as_str().unwrap(), &ReplyOptions::new().max_tokens(12))?;
        let mut reports = Vec::new();
        reply.prefill(|read| reports.push(read))?;
        assert!(reports.is_sorted() && reports.len() > 1 && reports.last() == Some(&reply.prompt_tokens()));
        let pieces: Vec<String> = reply.by_ref().collect::<Result<_>>()?;
        assert!(pieces.len() > 1 && pieces.concat() == turn["text"]);
        assert_eq!((Value::from(reply.tokens()), reply.ending()), (turn["tokens"].clone(), Some(Ending::MaxTokens)));
    }
    Ok(())
}

#[test]
fn a_reply_that_is_dropped_stays_in_the_conversation_as_far_as_it_was_given() -> Result<()> {
    let model = LanguageModelOptions::new().threads(1).open(path("qwen.litertlm"))?;
    let (mut stopped, mut rebuilt, options) = (model.chat()?, model.chat()?, ReplyOptions::new().max_tokens(6));
    let start: String = stopped.send("Hi")?.take(2).collect::<Result<_>>()?;
    rebuilt.add(Role::User, "Hi")?;
    rebuilt.add(Role::Assistant, &start)?;
    let [a, b] =
        [&mut stopped, &mut rebuilt].map(|chat| chat.send_with("Go on", &options)?.collect::<Result<String>>());
    assert_eq!(a?, b?);
    Ok(())
}

#[test]
fn a_full_context_is_an_error_after_the_text_and_options_are_checked() -> Result<()> {
    let model = LanguageModel::open(path("qwen.litertlm"))?;
    let mut chat = model.chat()?;
    assert_eq!(model.context_len(), 128);
    assert_fails(chat.send(&"§".repeat(64)), ErrorKind::ContextFull, "context of 128");
    let mut pieces: Vec<_> = chat.send(&"§".repeat(52))?.collect();
    assert_fails(pieces.pop().unwrap(), ErrorKind::ContextFull, "cut short");
    assert!(!pieces.is_empty() && pieces.iter().all(Result::is_ok));

    chat.clear()?;
    assert_fails(chat.send_with("Hi", &ReplyOptions::new().top_p(1.5)), ErrorKind::InvalidArgument, "1.5");
    assert_fails(chat.send_with("Hi", &ReplyOptions::new().max_tokens(0)), ErrorKind::InvalidArgument, "0 tokens");
    let mut reply = |options: ReplyOptions| {
        chat.clear()?;
        chat.send_with("Hi", &options.max_tokens(12).temperature(2.0))?.collect::<Result<String>>()
    };
    let seeded = |seed: u64| ReplyOptions::new().seed(seed << 32);
    assert!(reply(seeded(1))? == reply(seeded(1))? && reply(seeded(1))? != reply(seeded(2))?);
    assert_eq!(reply(ReplyOptions::new().top_k(1))?, answers("qwen")[0][0]["text"]);
    assert_fails(Session::open(path("qwen.litertlm")), ErrorKind::BadModel, ".litertlm bundle");
    Ok(())
}

fn transcriber() -> Transcriber {
    Transcriber::new(open("whisper"), Tokenizer::open(path("whisper_tokenizer.json")).unwrap()).unwrap()
}

#[test]
fn speech_is_transcribed_as_pytorch_does_in_the_language_heard_or_stated() -> Result<()> {
    let (mut transcriber, answers) = (transcriber(), answers("whisper"));
    let samples = Sound::open(format!("{SOUNDS}/sweep.flac"), 16_000)?.samples(0..3200)?;
    let sound = Sound::from_samples(&samples, 1, 16_000, 16_000)?;
    for language in [None, Some("en"), Some("de")] {
        language.iter().try_for_each(|code| transcriber.set_language(code))?;
        let segments: Vec<_> = transcriber.transcribe(&sound).collect::<Result<_>>()?;
        let expected = &answers[language.or(answers["heard"].as_str()).unwrap()];
        assert!(segments.len() == 1 && segments[0].text == *expected, "{segments:?} is not {expected}");
    }
    assert_fails(transcriber.set_language("transcribe"), ErrorKind::InvalidArgument, "no language");
    Ok(())
}

#[test]
fn a_long_recording_is_covered_by_segments_without_a_gap() -> Result<()> {
    let sweep = Sound::open(format!("{SOUNDS}/sweep.flac"), 16_000)?.samples(0..16_000)?;
    let (sound, mut end) = (Sound::from_samples(&sweep.repeat(2), 1, 16_000, 16_000)?, 0);
    for segment in transcriber().transcribe(&sound) {
        let samples = segment?.samples;
        assert!(samples.start == end && (1..=16_000).contains(&samples.len()), "{samples:?} after {end}");
        end = samples.end;
    }
    assert_eq!(end, 32_000);
    Ok(())
}

#[test]
fn a_sound_names_what_it_cannot_do() -> Result<()> {
    let sound = Sound::open(format!("{SOUNDS}/stereo.mp3"), 8000)?;
    assert_eq!((sound.len(), sound.rate()), (1600, 8000));
    assert_fails(sound.samples(1..1601), ErrorKind::WrongSize, "1600");
    assert_fails(transcriber().transcribe(&sound).next().unwrap(), ErrorKind::InvalidArgument, "not 8000");
    assert_fails(Sound::open(format!("{SOUNDS}/opus.ogg"), 8000), ErrorKind::BadSound, "Opus");
    let tokenizer = || Tokenizer::open(format!("{TOKENIZERS}/bytes.json")).unwrap();
    assert_fails(Transcriber::new(open("whisper"), tokenizer()), ErrorKind::InvalidArgument, "startoftranscript");
    assert_fails(Transcriber::new(open("words"), tokenizer()), ErrorKind::BadModel, "not a speech model");
    Ok(())
}
