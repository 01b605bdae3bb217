//! Where to cut a recording without cutting a word.

/// The middle of the quietest fifth of a second. Of equally quiet ones it takes the last.
pub fn find_pause(samples: &[f32], rate: u32) -> usize {
    const STEPS_PER_SECOND: usize = 100;
    const STEPS_PER_PAUSE: usize = 20;
    let step = (rate as usize / STEPS_PER_SECOND).max(1);
    let energies: Vec<f32> = samples.chunks_exact(step).map(|step| step.iter().map(|x| x * x).sum()).collect();
    let pauses = energies.windows(STEPS_PER_PAUSE).map(|pause| pause.iter().sum::<f32>()).enumerate();
    let quietest = pauses.rev().min_by(|(_, a), (_, b)| a.total_cmp(b));
    quietest.map_or(samples.len(), |(first, _)| (first + STEPS_PER_PAUSE / 2) * step)
}
