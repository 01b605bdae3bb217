use std::iter;
use std::ops::Range;
use std::path::Path;

use super::Sound;
use crate::error::{Result, error};
use crate::metadata::Metadata;
use crate::streaming::{AudioFeatures, Prediction, Stream, StreamOptions};
use crate::{Class, Labels, Session};

/// The samples that pass through the guest at a time.
const PIECE: usize = 1 << 14;

/// Tells what is heard in each window of a recording.
///
/// ```no_run
/// use wasmedge_tract_guest::sound::{Sound, SoundClassifier};
///
/// let mut classifier = SoundClassifier::open("yamnet.tflite")?;
/// let sound = Sound::open("street.mp3", classifier.rate())?;
/// for window in classifier.classify(&sound, 3) {
///     println!("{:?}", window?.classes);
/// }
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Debug)]
pub struct SoundClassifier {
    stream: Stream<f32>,
    rate: u32,
    output: String,
    labels: Labels,
}

/// What is heard in a part of a recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Window {
    /// Where the part lies in the sound.
    pub samples: Range<usize>,
    /// Best first.
    pub classes: Vec<Class>,
}

/// Makes a [`SoundClassifier`] with options, as for a wake-word model:
///
/// ```no_run
/// use wasmedge_tract_guest::{sound::SoundClassifierOptions, streaming::AudioFeatures};
///
/// let classifier = SoundClassifierOptions::new().features(AudioFeatures::micro_speech(16_000)).open("wake.tflite")?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SoundClassifierOptions {
    labels: Option<Labels>,
    rate: Option<u32>,
    features: Option<AudioFeatures>,
    hop: Option<u32>,
}

impl SoundClassifierOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The names of the classes. The default is those that are packed in the model.
    pub fn labels(self, labels: Labels) -> Self {
        Self { labels: Some(labels), ..self }
    }

    /// The model takes the samples themselves, at so many a second. The default is what its metadata says.
    pub fn rate(self, rate: u32) -> Self {
        Self { rate: Some(rate), features: None, ..self }
    }

    /// The model takes these features, and the sound has their rate.
    pub fn features(self, features: AudioFeatures) -> Self {
        Self { rate: Some(features.sample_rate()), features: Some(features), ..self }
    }

    /// The samples, or frames of features, from one window to the next. The default is a window's length.
    pub fn hop(self, frames: u32) -> Self {
        Self { hop: Some(frames), ..self }
    }

    /// Loads a model's file, or a SavedModel's folder.
    pub fn open(self, path: impl AsRef<Path>) -> Result<SoundClassifier> {
        self.build(&Session::open(&path)?).map_err(|error| error.about(path.as_ref()))
    }

    /// Takes a model that is loaded already. The sound goes to its first input, and any others must have been fed.
    pub fn build(self, session: &Session) -> Result<SoundClassifier> {
        let (input, output) = (session.input_name(&0)?, session.output_name(&0)?.to_owned());
        let [stated_rate, channels] = Metadata::of(session)?.audio;
        let Some(rate) = self.rate.or(Some(stated_rate).filter(|&rate| rate > 0)) else {
            return Err(error!(
                InvalidArgument,
                "the model does not say what sound it takes: state its rate or features"
            ));
        };
        if channels > 1 {
            return Err(error!(Unsupported, "the model takes {channels} channels, and a sound has one: use a stream"));
        }
        // An open axis before the others is a batch.
        let values = session.inputs().first().and_then(|input| match input.shape.as_deref()? {
            [None, rest @ ..] if !rest.is_empty() => volume(rest),
            shape => volume(shape),
        });
        let values = values.ok_or_else(|| error!(Unsupported, "`{input}` has no fixed length: use a stream"))?;
        let length = values / self.features.map_or(1, AudioFeatures::width).max(1);
        let options = StreamOptions::window(self.hop.unwrap_or(length.max(1))).input(input).output(&output);
        let stream = self.features.into_iter().fold(options, StreamOptions::features).open(session)?;
        Ok(SoundClassifier { stream, rate, output, labels: self.labels.map_or_else(|| session.labels(0), Ok)? })
    }
}

impl SoundClassifier {
    /// Loads a model whose metadata states its rate, with the labels that are packed in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        SoundClassifierOptions::new().open(path)
    }

    /// The rate that a sound must have.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// The `k` best classes of each window, computed when it is asked for. The last is filled up with silence. A
    /// model's state starts afresh with each sound. Nothing follows an error.
    pub fn classify<'a>(&'a mut self, sound: &'a Sound, k: usize) -> impl Iterator<Item = Result<Window>> + 'a {
        let (mut pushed, mut has_failed) = (0, false);
        iter::from_fn(move || {
            let next = if has_failed { None } else { self.next(sound, &mut pushed).transpose() }?;
            let window = next.and_then(|prediction| self.window(&prediction, k));
            has_failed = window.is_err();
            Some(window)
        })
    }

    fn next(&mut self, sound: &Sound, pushed: &mut usize) -> Result<Option<Prediction>> {
        if sound.rate() != self.rate {
            return Err(error!(InvalidArgument, "the model takes a sound at {} Hz, not {}", self.rate, sound.rate()));
        }
        if *pushed == 0 {
            self.stream.reset()?;
        }
        loop {
            let ready = self.stream.results().next();
            if ready.is_some() || *pushed == sound.len() {
                return ready.transpose();
            }
            let end = sound.len().min(pushed.saturating_add(PIECE));
            self.stream.push(&sound.samples(*pushed..end)?)?;
            *pushed = end;
            if end == sound.len() {
                self.stream.flush()?;
            }
        }
    }

    fn window(&self, prediction: &Prediction, k: usize) -> Result<Window> {
        let (Range { start, end }, scores) = (prediction.samples(), prediction.values());
        let first = self.labels.first_for(&self.output, scores.len())?;
        let class = |index: usize| Class::new(index, scores[index], self.labels.get(first + index));
        Ok(Window { samples: start as usize..end as usize, classes: best(scores, k).into_iter().map(class).collect() })
    }
}

fn volume(shape: &[Option<usize>]) -> Option<u32> {
    shape.iter().try_fold(1u32, |volume, &len| volume.checked_mul(len?.try_into().ok()?))
}

/// The places of the highest scores, without any NaN. Most scores cost one comparison, which suits the interpreter.
fn best(scores: &[f32], k: usize) -> Vec<usize> {
    let (mut best, mut floor) = (Vec::new(), f32::NEG_INFINITY);
    for (index, &score) in scores.iter().enumerate() {
        if score > floor {
            best.insert(best.partition_point(|&other| scores[other] >= score), index);
            best.truncate(k);
            if best.len() == k {
                floor = best.last().map_or(f32::INFINITY, |&last| scores[last]);
            }
        }
    }
    best
}
