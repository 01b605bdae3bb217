use std::path::PathBuf;

use anyhow::{Result, bail};
use examples::printable;
use serde_json::json;
use wasmedge_tract_guest::Labels;
use wasmedge_tract_guest::sound::{Sound, SoundClassifierOptions, Window};
use wasmedge_tract_guest::streaming::AudioFeatures;

/// Prints what is heard in a recording, with a line for each of the model's windows.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a sound classifier such as YAMNet, or a wake-word model
    #[argh(positional)]
    model: PathBuf,
    /// a WAV, FLAC, MP3 or Ogg Vorbis file, at any rate
    #[argh(positional)]
    sound: PathBuf,
    /// a list, table, JSON file or map of labels (default: the labels packed in the model)
    #[argh(option)]
    labels: Option<PathBuf>,
    /// how many classes to print (default: 3)
    #[argh(option, default = "3")]
    top: usize,
    /// the samples a second that the model takes (default: its metadata's, or for --micro-speech 16000)
    #[argh(option)]
    rate: Option<u32>,
    /// give the model the micro-speech front end's frames, one every so many milliseconds (usually 20 or 10)
    #[argh(option)]
    micro_speech: Option<u16>,
    /// samples or frames from one window to the next (default: a window's length)
    #[argh(option)]
    hop: Option<u32>,
    /// print a line of JSON for each window
    #[argh(switch)]
    json: bool,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut classifier = options(&args)?.open(&args.model)?;
    let sound = Sound::open(&args.sound, classifier.rate())?;
    for window in classifier.classify(&sound, args.top) {
        let Window { samples, classes, .. } = window?;
        let [start, end] = [samples.start, samples.end].map(|sample| sample as f64 / f64::from(sound.rate()));
        if args.json {
            let classes = classes.iter().map(|c| json!({ "label": c.label, "class": c.index, "score": c.score }));
            let report = json!({ "start": start, "end": end, "classes": Vec::from_iter(classes) });
            println!("{}", printable(report.to_string()));
        } else {
            let classes = Vec::from_iter(classes.iter().map(|class| format!("{class} {:.2}", class.score)));
            println!("{start:.2}\t{end:.2}\t{}", classes.join("\t"));
        }
    }
    Ok(())
}

fn options(args: &Args) -> Result<SoundClassifierOptions> {
    let labels = args.labels.as_ref().map(Labels::open).transpose()?;
    let options = labels.into_iter().fold(SoundClassifierOptions::new(), SoundClassifierOptions::labels);
    let options = args.hop.into_iter().fold(options, SoundClassifierOptions::hop);
    let Some(ms) = args.micro_speech else { return Ok(args.rate.into_iter().fold(options, |o, rate| o.rate(rate))) };
    let rate = args.rate.unwrap_or(16_000);
    let Some(thousandths) = rate.checked_mul(ms.into()) else { bail!("{ms} ms are too long for --micro-speech") };
    Ok(options.features(AudioFeatures::micro_speech(rate).hop(thousandths / 1000)))
}
