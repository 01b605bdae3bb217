//! The examples that take text and sound, on the models of `tests/language`.

use std::fs::{self, File};

use serde_json::{Value, json};
use xtask::paths;

use crate::host::{Host, Outcome, hosts};

fn fixture(path: &str) -> Vec<u8> {
    fs::read(paths::root().join(path)).unwrap()
}

fn answers(name: &str) -> Value {
    serde_json::from_slice(&fixture(&format!("tests/language/{name}.json"))).unwrap()
}

fn with_files(host: Host, paths: &[&str]) -> Host {
    paths.iter().for_each(|path| host.write(path.rsplit('/').next().unwrap(), fixture(path)));
    host
}

fn parsed(outcome: Outcome) -> Value {
    serde_json::from_str(outcome.text()).unwrap()
}

#[track_caller]
fn assert_reply(reply: &Value, expected: &Value) {
    ["text", "tokens", "prompt_tokens"].iter().for_each(|key| assert_eq!(reply[key], expected[key], "{key}"));
    assert!(reply["prefill_seconds"].as_f64().unwrap() > 0.0 && reply["decode_seconds"].is_f64());
}

#[test]
fn generate_answers_a_prompt_and_keeps_control_characters_from_the_terminal() {
    for host in hosts().map(|host| with_files(host, &["tests/language/qwen.litertlm"])) {
        assert!(host.example("generate --help").text().starts_with("Usage:"));
        let generate = |args: &str| host.example(&format!("generate qwen.litertlm Hi {args}"));
        assert_reply(&parsed(generate("--max-tokens 12 --temperature 0 --json")), &answers("qwen")[0][0]);
        let wild = generate("--max-tokens 100 --temperature 99 --seed 1");
        assert!(wild.text().contains(r"\u{") && !wild.text().contains(|c: char| c.is_control() && !"\n\t".contains(c)));
        generate("--temperature -1").assert_fails("not -1");
        host.example("generate missing.litertlm Hi").assert_fails("missing.litertlm");
        host.example("generate /models/affine.tflite Hi").assert_fails("not a language model");
        host.example("inspect qwen.litertlm").assert_fails(".litertlm bundle");
    }
}

#[test]
fn generate_chats_a_line_at_a_time_and_goes_on_after_a_full_context() {
    let (host, answers) = (with_files(hosts().next().unwrap(), &["tests/language/qwen.litertlm"]), answers("qwen"));
    let turns = [&answers[1][0], &answers[1][1], &answers[0][0]];
    let [first, second, third] = turns.map(|turn| turn["prompt"].as_str().unwrap());
    host.write("lines", format!("\u{feff}{first}\r\n\n{}\n{second}\n/clear\n{third}", "§".repeat(99)));
    let mut command = host.command();
    command.args(["--dir", ".:."]).arg(paths::examples().join("generate.wasm"));
    command
        .args(["qwen.litertlm", "--max-tokens", "12", "--json"])
        .stdin(File::open(host.folder.join("lines")).unwrap());
    let outcome = Outcome::of(&mut command);
    assert!(outcome.text().lines().count() == 3 && outcome.stderr.contains("/clear"), "{}", outcome.stderr);
    outcome.text().lines().zip(turns).for_each(|(line, turn)| assert_reply(&serde_json::from_str(line).unwrap(), turn));
}

#[test]
fn generate_finds_the_files_beside_a_bare_model() {
    let (host, bundle) = (hosts().next().unwrap(), fixture("tests/language/qwen.litertlm"));
    host.write("tiny_f32.tflite", &bundle[bundle.windows(4).position(|bytes| bytes == b"TFL3").unwrap() - 4..]);
    let generate = || host.example("generate tiny_f32.tflite Hi --max-tokens 12 --json");
    generate().assert_fails("no tokenizer");
    host.write("tokenizer.json", "another model's");
    host.write("tiny_tokenizer.json", fixture("plugin/text/tests/fixtures/bytes.json"));
    assert_eq!(parsed(generate())["prompt_tokens"], 2, "without a template, the text is continued as it is");
    let template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' }}";
    host.write("tokenizer_config.json", json!({ "chat_template": template, "eos_token": "<|im_end|>" }).to_string());
    assert_reply(&parsed(generate()), &answers("qwen")[0][0]);
}

#[test]
fn tokenizers_templates_and_sounds_draw_on_the_memory_limit() {
    let files = ["tests/language/qwen.litertlm", "plugin/audio/tests/fixtures/stereo.wav"];
    let host = with_files(hosts().next().unwrap(), &files).with("WASMEDGE_TRACT_MAX_MEMORY_BYTES", "4M");
    host.example("generate qwen.litertlm Hi").assert_fails("memory limit");
    host.example("transcribe model stereo.wav --tokenizer file").assert_fails("memory limit");
}

#[test]
fn embed_prints_vectors_or_their_cosines() {
    let files = ["tests/language/embedder.tflite", "plugin/text/tests/fixtures/uncased.txt"];
    for host in hosts().map(|host| with_files(host, &files)) {
        let embed = |args: &str| host.example(&format!("embed embedder.tflite {args}"));
        let vectors: Vec<Vec<f64>> =
            serde_json::from_value(parsed(embed("東京は日本 dog --tokenizer uncased.txt --json"))).unwrap();
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let expected: Vec<f64> = serde_json::from_value(answers("bert")[3]["embedding"].take()).unwrap();
        assert!(vectors.len() == 2 && dot(&vectors[0], &expected) > 0.9999);
        let cosine = dot(&vectors[0], &vectors[1]);
        assert_eq!(
            embed("東京は日本 dog --tokenizer uncased.txt").text(),
            format!("1.000\t東京は日本\n{cosine:.3}\tdog\n")
        );
        embed("dog").assert_fails("packs no tokenizer");
        embed("--tokenizer uncased.txt").assert_fails("at least one text");
    }
}

#[test]
fn transcribe_hears_the_same_in_every_lossless_format() {
    let models = ["tests/language/whisper.tflite", "tests/language/whisper_tokenizer.json"];
    let sounds = ["stereo.wav", "stereo.flac", "opus.ogg"].map(|name| format!("plugin/audio/tests/fixtures/{name}"));
    for host in hosts().map(|host| with_files(with_files(host, &models), &sounds.each_ref().map(String::as_str))) {
        let transcribe =
            |args: &str| host.example(&format!("transcribe whisper.tflite {args} --tokenizer whisper_tokenizer.json"));
        let heard = parsed(transcribe("stereo.wav --json"));
        assert!(!heard["text"].as_str().unwrap().is_empty());
        assert_eq!(heard["segments"], json!([{ "start": 0.0, "end": 0.2, "text": heard["text"] }]));
        assert_eq!(parsed(transcribe("stereo.flac --json")), heard);
        transcribe("opus.ogg").assert_fails("Ogg Opus");
        transcribe("stereo.wav --language xx").assert_fails("no language `xx`");
    }
}

#[test]
fn listen_prints_each_window_of_a_recording_at_another_rate() {
    let files = ["tests/models/levels.tflite", "tests/models/affine.tflite", "plugin/audio/tests/fixtures/stereo.mp3"];
    for host in hosts().map(|host| with_files(host, &files)) {
        let text = host.example("listen levels.tflite stereo.mp3 --top 1").text().to_owned();
        assert!(text.lines().count() == 4 && text.starts_with("0.00\t0.05\thighest 0."), "{text}");
        let only = parsed(host.example("listen levels.tflite stereo.mp3 --rate 2000 --json"));
        assert_eq!([&only["end"], &only["classes"][2]["label"]], [&json!(0.2), &json!("lowest")]);
        host.example("listen affine.tflite stereo.mp3").assert_fails("state its rate or features");
    }
}
