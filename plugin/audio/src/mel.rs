//! The log-mel frames that Whisper and the speech models after it take.

use std::f64::consts::TAU;

use realfft::RealFftPlanner;

use crate::Permit;
use crate::error::{Result, error};

/// The samples in a second.
pub const RATE: u32 = 16_000;
/// The samples from one frame to the next.
pub const HOP: usize = 160;
const WINDOW: usize = 400;
const BINS: usize = WINDOW / 2 + 1;
const MAX_BANDS: usize = 256;
/// The least energy, and how many powers of ten below the loudest band the others may lie.
const MIN_ENERGY: f32 = 1e-10;
const MAX_RANGE: f32 = 8.0;

/// A row of `frames` values for each band. The samples are cut, or padded with silence, to the frames' length.
pub fn log_mel(samples: &[f32], bands: usize, frames: usize, permit: Permit) -> Result<Vec<f32>> {
    if !(1..=MAX_BANDS).contains(&bands) || frames < 2 {
        return Err(error!(
            InvalidArgument,
            "{bands} mel bands by {frames} frames are not 1 to {MAX_BANDS} by 2 or more"
        ));
    }
    permit(frames.saturating_add(BINS).saturating_mul(bands * size_of::<f32>()))?;
    let (filters, len) = (filters(bands), frames * HOP);
    let taper: Vec<f32> = (0..WINDOW).map(|at| (0.5 - 0.5 * (TAU * at as f64 / WINDOW as f64).cos()) as f32).collect();
    let fft = RealFftPlanner::<f32>::new().plan_fft_forward(WINDOW);
    let (mut window, mut spectrum, mut scratch) = (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec());

    let mut levels = vec![MIN_ENERGY.log10(); bands * frames];
    for frame in (0..frames).take_while(|frame| frame * HOP <= samples.len() + WINDOW / 2) {
        permit(0)?;
        // A window is centred on its frame, and the sound is mirrored at both ends.
        for (offset, (value, taper)) in window.iter_mut().zip(&taper).enumerate() {
            let at = (frame * HOP + offset).abs_diff(WINDOW / 2);
            *value = taper * samples.get(at.min(2 * (len - 1) - at)).unwrap_or(&0.0);
        }
        let outcome = fft.process_with_scratch(&mut window, &mut spectrum, &mut scratch);
        outcome.map_err(|cause| error!(InvalidArgument, "the spectrum cannot be computed: {cause}"))?;
        for (row, (first, weights)) in levels.chunks_exact_mut(frames).zip(&filters) {
            let energy: f32 = spectrum[*first..].iter().zip(weights).map(|(bin, weight)| bin.norm_sqr() * weight).sum();
            row[frame] = energy.max(MIN_ENERGY).log10();
        }
    }
    let floor = levels.iter().copied().fold(f32::MIN, f32::max) - MAX_RANGE;
    levels.iter_mut().for_each(|level| *level = (level.max(floor) + 4.0) / 4.0);
    Ok(levels)
}

/// Each band's first bin and its weights: triangles of equal area, evenly spaced on Slaney's mel scale, which is linear
/// up to 1 kHz and logarithmic above.
fn filters(bands: usize) -> Vec<(usize, Vec<f32>)> {
    const KNEE_HERTZ: f64 = 1000.0;
    const KNEE_MEL: f64 = 15.0;
    let (log_step, nyquist) = (6.4f64.ln() / 27.0, f64::from(RATE) / 2.0);
    let top = KNEE_MEL + (nyquist / KNEE_HERTZ).ln() / log_step;
    let edge = |index: usize| match top * index as f64 / (bands + 1) as f64 {
        mel if mel < KNEE_MEL => KNEE_HERTZ * mel / KNEE_MEL,
        mel => KNEE_HERTZ * ((mel - KNEE_MEL) * log_step).exp(),
    };
    let filter = |band: usize| {
        let [low, centre, high] = [0, 1, 2].map(|step| edge(band + step));
        let height = |bin: usize| {
            let hertz = nyquist * bin as f64 / (BINS - 1) as f64;
            ((hertz - low) / (centre - low)).min((high - hertz) / (high - centre)) * 2.0 / (high - low)
        };
        let first = (0..BINS).position(|bin| height(bin) > 0.0).unwrap_or(0);
        (first, (first..BINS).map(height).take_while(|&height| height > 0.0).map(|height| height as f32).collect())
    };
    (0..bands).map(filter).collect()
}
