use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use examples::signal::Signal;
use examples::table::TableOptions;
use wasmedge_tract_guest::streaming::{AudioFeatures, StreamOptions};
use wasmedge_tract_guest::{Escaped, Labels, Session};

/// Streams sound or sensor readings through a classifier, and prints the time at which each class rises above a
/// threshold.
#[derive(argh::FromArgs)]
struct Args {
    /// a .tflite, .onnx or .pb file, or a SavedModel's folder
    #[argh(positional)]
    model: PathBuf,
    /// a WAV or CSV file (default: standard input)
    #[argh(positional)]
    signal: Option<PathBuf>,
    /// a list, table, JSON file or map of labels (default: the labels packed in the model)
    #[argh(option)]
    labels: Option<PathBuf>,
    /// the score that makes an event (default: 0.5)
    #[argh(option, default = "0.5")]
    threshold: f32,
    /// a class that makes no events, such as silence; may be repeated
    #[argh(option)]
    ignore: Vec<String>,
    /// print every result's scores, not events
    #[argh(switch)]
    scores: bool,

    /// run the model on a sliding window, every so many frames
    #[argh(option)]
    hop: Option<u32>,
    /// run a convolutional model on so many new frames at a time
    #[argh(option)]
    pulse: Option<u32>,
    /// the frames in a window, for a model that takes any number
    #[argh(option)]
    length: Option<u32>,
    /// the input's time axis, for a model whose shape does not show it
    #[argh(option)]
    time_axis: Option<u32>,

    /// samples a second, which a WAV file must have too (default: the WAV file's; without any, times count samples)
    #[argh(option)]
    rate: Option<u32>,
    /// multiplies each sample; sound is from -1 to 1 before that (default: 1)
    #[argh(option, default = "1.0")]
    scale: f32,
    /// the signal is 16-bit mono sound with no header
    #[argh(switch)]
    bare: bool,
    /// the model takes the sound's samples as they are, though its input's shape suggests otherwise
    #[argh(switch)]
    waveform: bool,
    /// the CSV columns to use, such as x,y,z or 2,3,4 (default: all with numbers, other than times and indices)
    #[argh(option)]
    columns: Option<String>,
    /// numbers in the CSV file are written as 1,5
    #[argh(switch)]
    decimal_comma: bool,
    /// true if the CSV file's first row of numbers is a header, such as 0,1,2, and false if it is a sample
    #[argh(option)]
    header: Option<bool>,

    /// give the model frames of so many log-mel bands; with --mfcc, the bands that those come from (default: 40)
    #[argh(option)]
    bands: Option<u32>,
    /// give the model frames of so many cepstral coefficients
    #[argh(option)]
    mfcc: Option<u32>,
    /// give the model the frames of TensorFlow's micro-speech front end, as wake-word models take them
    #[argh(switch)]
    micro_speech: bool,
    /// milliseconds in an audio frame (default: 25, or for --micro-speech 30)
    #[argh(option)]
    frame_ms: Option<f32>,
    /// milliseconds from one audio frame to the next (default: 10, or for --micro-speech 20)
    #[argh(option)]
    frame_hop_ms: Option<f32>,
    /// the lower edge of the bands, in hertz (default: 125)
    #[argh(option, default = "125.0")]
    lowest: f32,
    /// the upper edge of the bands, in hertz (default: 3800, or for --micro-speech 7500)
    #[argh(option)]
    highest: Option<f32>,
}

impl Args {
    fn has_features(&self) -> bool {
        self.bands.is_some() || self.mfcc.is_some() || self.micro_speech
    }
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let session = Session::open(&args.model)?;
    let labels = args.labels.as_ref().map_or_else(|| session.labels(0), Labels::open)?;
    let signal = open(&args)?;
    let rate = signal.rate.or(args.rate);
    if let (Some(found), Some(wanted)) = (signal.rate, args.rate) {
        ensure!(found == wanted, "the file has {found} samples a second, not {wanted}: resample it first");
    }
    if let ([input], false) = (session.inputs(), args.has_features() || args.waveform) {
        signal.check_waveform(input)?;
    }

    let (mut out, mut above) = (io::stdout(), Vec::new());
    signal.play(&session, stream_options(&args, rate)?, args.scale, |result| {
        let (end, scores) = (result.samples().end, result.values());
        let time = || rate.map_or_else(|| end.to_string(), |rate| format!("{:.3}", end as f64 / f64::from(rate)));
        if args.scores {
            return Ok(writeln!(out, "{}\t{scores:?}", time())?);
        }
        // Labels may be numbered from 1.
        let first = usize::from(labels.len() == scores.len() + 1 && labels.get(0).is_none());
        ensure!(
            labels.is_empty() || labels.len() == first + scores.len(),
            "there are {} labels for {} scores",
            labels.len(),
            scores.len()
        );
        above.resize(scores.len(), false);
        for (class, (&score, was_above)) in scores.iter().zip(&mut above).enumerate() {
            if !std::mem::replace(was_above, score > args.threshold) && *was_above {
                let name = labels.get(first + class).map_or_else(|| format!("class {class}"), str::to_owned);
                if !args.ignore.contains(&name) && !args.ignore.contains(&class.to_string()) {
                    writeln!(out, "{}\t{}\t{score:.3}", time(), Escaped(&name))?;
                }
            }
        }
        Ok(())
    })
}

fn open(args: &Args) -> Result<Signal> {
    let unreadable =
        |path: &Path| format!("cannot read {} (a guest sees only wasmedge's --dir folders)", path.display());
    let input: Box<dyn BufRead> = match &args.signal {
        Some(path) => Box::new(BufReader::new(File::open(path).with_context(|| unreadable(path))?)),
        None => Box::new(io::stdin().lock()),
    };
    let columns = args.columns.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
    let table = TableOptions { columns, decimal_comma: args.decimal_comma, header: args.header };
    if args.bare { Ok(Signal::bare(input)) } else { Signal::open(input, &table).context("cannot read the signal") }
}

fn stream_options(args: &Args, rate: Option<u32>) -> Result<StreamOptions> {
    let mut options = match (args.hop, args.pulse) {
        (Some(hop), None) => StreamOptions::window(hop),
        (None, Some(pulse)) => StreamOptions::pulsed(pulse),
        _ => bail!("pass either --hop, for a sliding window, or --pulse"),
    };
    if let Some(length) = args.length {
        options = options.length(length);
    }
    if let Some(axis) = args.time_axis {
        options = options.time_axis(axis);
    }
    if !args.has_features() {
        return Ok(options);
    }
    let (rate, bands) = (rate.context("audio features need --rate")?, args.bands.unwrap_or(40));
    let samples = |ms: f32| (ms * rate as f32 / 1000.0).round() as u32;
    let (features, [frame_ms, hop_ms, highest]) = match (args.mfcc, args.micro_speech) {
        (None, false) => (AudioFeatures::log_mel(rate, bands), [25.0, 10.0, 3800.0]),
        (Some(count), false) => (AudioFeatures::mfcc(rate, count), [25.0, 10.0, 3800.0]),
        (None, true) => (AudioFeatures::micro_speech(rate), [30.0, 20.0, 7500.0]),
        (Some(_), true) => bail!("pass either --mfcc or --micro-speech"),
    };
    let features = features.bands(bands).frequencies(args.lowest, args.highest.unwrap_or(highest));
    let [window, hop] = [args.frame_ms.unwrap_or(frame_ms), args.frame_hop_ms.unwrap_or(hop_ms)].map(samples);
    Ok(options.features(features.window(window).hop(hop)))
}
