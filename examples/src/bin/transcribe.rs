use std::path::PathBuf;

use anyhow::Result;
use examples::printable;
use examples::terminal::{Progress, print_text};
use serde_json::json;
use wasmedge_tract_guest::sound::{Sound, Transcriber};
use wasmedge_tract_guest::{Session, Tokenizer};

/// Prints what is said in a recording, with a line for each half minute or so.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a Whisper model, as a .tflite file with the signatures encode and decode
    #[argh(positional)]
    model: PathBuf,
    /// a WAV, FLAC, MP3 or Ogg Vorbis file
    #[argh(positional)]
    sound: PathBuf,
    /// the model's tokenizer.json
    #[argh(option)]
    tokenizer: PathBuf,
    /// a code such as en (default: the language that the model hears)
    #[argh(option)]
    language: Option<String>,
    /// print JSON, with the text and its segments
    #[argh(switch)]
    json: bool,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let sound = Sound::open(&args.sound, Transcriber::RATE)?;
    let mut transcriber = Transcriber::new(Session::open(&args.model)?, Tokenizer::open(&args.tokenizer)?)?;
    args.language.iter().try_for_each(|code| transcriber.set_language(code))?;

    let seconds = |samples: usize| samples as f64 / f64::from(sound.rate());
    let (mut text, mut segments, mut progress) = (String::new(), Vec::new(), Progress::default());
    for segment in transcriber.transcribe(&sound) {
        let segment = segment?;
        let (start, end, said) = (seconds(segment.samples.start), seconds(segment.samples.end), segment.text.trim());
        if !args.json && !said.is_empty() {
            progress.clear();
            print_text(&format!("{said}\n"))?;
        }
        text += &segment.text;
        segments.push(json!({ "start": start, "end": end, "text": said }));
        progress.show(format_args!("heard {end:.0} of {:.0} seconds", seconds(sound.len())));
    }
    progress.clear();
    if args.json {
        let report = json!({ "text": text.trim(), "segments": segments });
        println!("{}", printable(report.to_string()));
    }
    Ok(())
}
