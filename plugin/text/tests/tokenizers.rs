//! Tokenizers against the answers that `fixtures/generate.py` records from Hugging Face's library and SentencePiece.

use std::time::Duration;

use serde_json::{Value, json};
use wasmedge_tract_text::{Allowance, Error, TextStream, Tokenizer};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn allowance_of(mut bytes: usize, time: Duration) -> Allowance<'static> {
    Allowance::new(time, move |more| {
        bytes = bytes.checked_sub(more).ok_or_else(|| Error::Limit("no more memory".into()))?;
        Ok(())
    })
}

fn allowance() -> Allowance<'static> {
    allowance_of(256 << 20, Duration::MAX)
}

fn read(file: &[u8]) -> Result<Tokenizer, Error> {
    Tokenizer::read(file, &allowance())
}

/// Each tokenizer's name, and its answers.
fn answers() -> serde_json::Map<String, Value> {
    let mut answers: Value = serde_json::from_slice(&fixture("answers.json")).unwrap();
    serde_json::from_value(answers["tokenizers"].take()).unwrap()
}

fn numbers(list: &Value) -> Vec<u32> {
    serde_json::from_value(list.clone()).unwrap()
}

/// `bytes.json`, with one of its parts replaced.
fn with(key: &str, part: Value) -> Vec<u8> {
    let mut file: Value = serde_json::from_slice(&fixture("bytes.json")).unwrap();
    file[key] = part;
    file.to_string().into_bytes()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, mention: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(mention), "{mention:?} is not in {message:?}");
}

#[test]
fn texts_become_the_references_tokens_and_come_back() {
    for (name, answers) in answers() {
        let tokenizer = read(&fixture(&name)).unwrap();
        for case in answers["texts"].as_array().unwrap() {
            let (text, ids) = (case["text"].as_str().unwrap(), numbers(&case["ids"]));
            assert_eq!(tokenizer.encode(text, &allowance()).unwrap(), ids, "{name}: {text:?}");
            if let Some(decoded) = case["decoded"].as_str() {
                assert_eq!(tokenizer.decode(&ids, &allowance()).unwrap(), decoded, "{name}");
            }
        }
    }
}

#[test]
fn inputs_are_framed_cut_and_padded_as_the_reference_does_it() {
    for (name, answers) in answers() {
        let tokenizer = read(&fixture(&name)).unwrap();
        for case in answers["inputs"].as_array().unwrap() {
            let [first, second] = [0, 1].map(|at| case["texts"][at].as_str());
            let input = tokenizer.encode_input(first.unwrap(), second, Some(16), &allowance()).unwrap();
            let mask = (0..16).map(|at| input.used.contains(&at).into()).collect();
            let expected = ["ids", "segments", "mask"].map(|key| numbers(&case[key]));
            assert_eq!([input.ids, input.segments, mask], expected, "{name}: {}", case["texts"]);
        }
    }
}

#[test]
fn an_input_of_any_length_is_not_padded_and_is_cut_at_the_tokenizers_limit() {
    let len = |name, text: &str| {
        read(&fixture(name)).unwrap().encode_input(text, None, None, &allowance()).unwrap().ids.len()
    };
    assert_eq!([len("uncased.txt", "a"), len("uncased.txt", &"a ".repeat(600))], [3, 512]);
    assert_eq!(len("bytes.json", &"a ".repeat(600)), 64);
    assert_refused(read(&fixture("uncased.txt")).unwrap().encode_input("a", None, Some(2), &allowance()), "no room");
}

#[test]
fn a_huge_text_costs_an_input_no_more_than_its_start() {
    let (tokenizer, text) = (read(&fixture("uncased.txt")).unwrap(), "the fox, é ".repeat(1 << 20));
    let input = |text| tokenizer.encode_input(text, None, Some(16), &allowance_of(8 << 20, Duration::MAX)).unwrap();
    assert_eq!(input(&text), input(&text[..240]));
    assert_refused(tokenizer.encode(&text, &allowance()), "no more memory");
}

#[test]
fn a_stream_gives_the_same_text_in_whole_characters() {
    for (name, answers) in answers() {
        let tokenizer = read(&fixture(&name)).unwrap();
        for case in answers["texts"].as_array().unwrap() {
            let (ids, mut stream) = (numbers(&case["ids"]), TextStream::default());
            let text: String = ids.iter().map(|&id| stream.push(id, &tokenizer, &allowance()).unwrap()).collect();
            let text = text + &stream.held(&tokenizer, &allowance()).unwrap();
            assert_eq!(text, tokenizer.decode(&ids, &allowance()).unwrap(), "{name}");
        }
    }
}

#[test]
fn a_file_as_windows_saves_it_is_the_same_tokenizer() {
    for name in ["cased.txt", "wordpiece.json"] {
        let text = String::from_utf8(fixture(name)).unwrap();
        let ids = |file: &[u8]| read(file).unwrap().encode_input("The café, 東京", None, None, &allowance()).unwrap();
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [saved.as_bytes(), &wide, text.replace('\n', "\r").as_bytes(), text.trim_end().as_bytes()] {
            assert_eq!(ids(file), ids(text.as_bytes()), "{name}");
        }
    }
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    assert_refused(read(b""), "empty");
    assert_refused(read(b"<!DOCTYPE html>\n<title>404</title>"), "starts with \"<!DOCTYPE html>\"");
    assert_refused(read(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
    assert_refused(read(br#"{"do_lower_case": true}"#), "not tokenizer_config.json");
    assert_refused(read(b"\x1c\0\0\0TFL3"), "not a text file");
    assert_refused(read(&fixture("bytes.json")[..900]), "EOF");
    assert_refused(read(&with("normalizer", json!({"type": "Novel"}))), "unknown type \"Novel\"");
    assert_refused(read(&with("model", json!({"vocab": {"a": 0}, "merges": ["a a"]}))), "a token that it lacks");
    let map = json!({"type": "Precompiled", "precompiled_charsmap": "BAAAAP///38="});
    assert_refused(read(&with("normalizer", map)), "character map is damaged");
    let pieces = fixture("unigram.model");
    (5..pieces.len()).step_by(7).for_each(|len| assert_refused(read(&pieces[..len]), "SentencePiece"));
}

#[test]
fn stages_that_multiply_the_text_reach_the_memory_limit() {
    let doubling = vec![json!({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaa"}); 40];
    let tokenizer = read(&with("normalizer", json!({"type": "Sequence", "normalizers": doubling}))).unwrap();
    assert_refused(tokenizer.encode("a", &allowance()), "no more memory");
    let tokenizer = read(&with("decoder", json!({"type": "Sequence", "decoders": doubling}))).unwrap();
    assert_refused(tokenizer.decode(&[tokenizer.id("a").unwrap()], &allowance()), "no more memory");
}

#[test]
fn a_search_that_runs_away_is_an_error() {
    let splitting = |pattern: &str| {
        let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
        read(&with("pre_tokenizer", split))
    };
    assert_refused(splitting(r"((a+)+)\2b").unwrap().encode(&"a".repeat(64), &allowance()), "gave up");
    assert_refused(splitting(r"((\b){99999}){99999}"), "too large");
    assert_refused(splitting("a").unwrap().encode("a", &allowance_of(usize::MAX, Duration::ZERO)), "time limit");
}

#[test]
fn a_damaged_file_never_panics() {
    let mut state = 1u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let mut readable = 0;
    for name in answers().keys() {
        for _ in 0..100 {
            let mut file = fixture(name);
            let [to, from] = [(); 2].map(|()| random(file.len()));
            file[to] = file[from];
            let Ok(tokenizer) = read(&file) else { continue };
            if let Ok(input) = tokenizer.encode_input(" The ﬁrst café, 東京 🙂", Some("<s>"), Some(32), &allowance())
            {
                readable += usize::from(tokenizer.decode(&input.ids, &allowance()).is_ok());
            }
        }
    }
    assert!(readable > 100, "only {readable} files got as far as being used");
}
